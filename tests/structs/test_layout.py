# A case reads best on one line.
# ruff: noqa: E501
import numpy as np
import pytest

from cudamem import CompileError, struct_dtype
from cudamem.runtime.compiler import compile_cubin

pytestmark = pytest.mark.nvrtc


def layout(dtype):
    return {name: (field[0], field[1]) for name, field in dtype.fields.items()}, dtype.itemsize


XYZW = np.dtype([(axis, "f4") for axis in "xyzw"])


@pytest.mark.parametrize(
    ("source", "members", "size"),
    [
        ("struct S { unsigned char a; double b; };", {"a": ("u1", 0), "b": ("f8", 8)}, 16),
        ("struct S { unsigned char a; float4 b; };", {"a": ("u1", 0), "b": (XYZW, 16)}, 32),
        ("struct alignas(64) S { bool a; alignas(16) short b; };", {"a": ("?", 0), "b": ("i2", 16)}, 64),
        ("struct S { S* a; void* b; int (*c)(int); };", {"a": ("u8", 0), "b": ("u8", 8), "c": ("u8", 16)}, 24),
        ("typedef int R[3]; typedef struct { const R a[2]; } S;", {"a": (("i4", (2, 3)), 0)}, 24),
        ("struct E {}; struct B { int a; }; struct S : E, B { char b; };", {"a": ("i4", 0), "b": ("i1", 4)}, 8),
        ("struct S { union { float a; int b; }; static const int c = 1; };", {"a": ("f4", 0), "b": ("i4", 0)}, 4),
        ("enum class K : unsigned char { k }; struct S { K a[2]; };", {"a": (("u1", (2,)), 0)}, 2),
        ("#pragma pack(1)\nstruct S { char a; int b; };\n#pragma pack()", {"a": ("i1", 0), "b": ("i4", 1)}, 5),
        ("#include <cuda_fp16.h>\nclass S { __half a; }; // no newline", {"a": ("f2", 0)}, 2),
        ("#define T float\n#define value 1\n#define type 2\nstruct S { T a; };", {"a": ("f4", 0)}, 4),
        ("namespace n { template <class T> struct V { T a; }; } using S = n::V<size_t>;", {"a": ("u8", 0)}, 8),
    ],
)  # fmt: skip
def test_members_lie_where_the_compiler_puts_them(source, members, size):
    expected = {name: (np.dtype(dtype), offset) for name, (dtype, offset) in members.items()}
    assert layout(struct_dtype(source, "S")) == (expected, size)


def test_random_nested_structs_satisfy_the_compilers_own_assertions():
    rng = np.random.default_rng(2026)  # This file also runs without the fixtures, on CUDA 12.
    types = ["char", "short", "int", "double", "float3", "float4", "uchar2", "void*", "long long"]
    source = ""
    for number in range(12):
        members = "".join(
            f"{rng.choice(['', '', 'alignas(64) '])}{rng.choice(types)} m{index}"
            f"{rng.choice(['', '', '[3]', '[2][2]'])}; "
            for index in range(rng.integers(1, 6))
        )
        source += f"struct S{number} {{ {members}}};\n"
        types.append(f"S{number}")
    claims = []
    for name in types[-12:]:
        members, size = layout(struct_dtype(source, name))
        claims.append(f"sizeof({name}) == {size}")
        for member, (dtype, offset) in members.items():
            claims.append(f"sizeof({name}::{member}) == {dtype.itemsize}")
            claims.append(f"__INTADDR__(&(({name}*)0)->{member}) == {offset}")
    checks = "".join(f"static_assert({claim});\n" for claim in claims)
    assert compile_cubin(source + checks, "sm_90").cubin
    with pytest.raises(CompileError, match="static assertion"):
        compile_cubin(f"{source}static_assert({claims[-1]} + 1);", "sm_90")


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("struct I { int a : 3; }; struct S { I i; };", TypeError, "I.a is a bit-field"),
        ("struct S { virtual __device__ void f() {} };", TypeError, "virtual"),
        ("struct S { int& a; };", TypeError, "S.a: .* reference"),
        ("struct S { long double a; };", TypeError, "S.a: NumPy has no type"),
        ("struct B { int a; }; struct S : B { int a; };", TypeError, "two members named a"),
        ("typedef int S;", TypeError, "not a struct"),
        ("struct S;", CompileError, "defines no type named 'S'"),
        ("\nstruct S { flaot a; };", CompileError, r"kernel.cu\(2\).*flaot"),
    ],
)
def test_what_cannot_be_expressed_is_named(source, error, message):
    with pytest.raises(error, match=message):
        struct_dtype(source, "S")


def test_renaming_a_result_does_not_change_the_next():
    struct_dtype("struct S { int a; };", "S").names = ("b",)
    assert struct_dtype("struct S { int a; };", "S").names == ("a",)
