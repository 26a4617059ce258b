"""CUDA C++ structs, as the compiler lays them out."""
