"""Checks the book's CUDA without a GPU. The installation tests repeat this on CUDA 12."""

import ast
import importlib
import inspect
import re

import pytest

from cudamem.runtime.compiler import compile_cubin
from cudamem.runtime.installation import OLDEST_ARCH
from tests.book.sources import parsed_sources, strings

pytestmark = pytest.mark.nvrtc
MODULES = {"cudart": "runtime", "runtime": "runtime", "driver": "driver"}


def kernels():
    """Whole programs, with host code, are left to the cells that build them with nvcc."""
    for place, text, metadata in strings():
        if re.search(r"__global__\s+void", text) and "int main(" not in text:
            for arch in {metadata.get("oldest_arch", OLDEST_ARCH), "sm_90"}:
                yield pytest.param(text, arch, id=f"{place}-{arch}")


@pytest.mark.parametrize(("source", "arch"), sorted(kernels(), key=lambda case: case.id))
def test_every_kernel_compiles(source, arch):
    assert compile_cubin(source, arch).cubin.startswith(b"\x7fELF")


def resolve(node):
    """The object in the real bindings that a dotted name refers to, or None for other names."""
    root, *path = ast.unparse(node).removeprefix("cudamem.").split(".")
    if root == "Kind":
        root, path = "cudart", ["cudaMemcpyKind", *path]
    if root not in MODULES or not path or not all(map(str.isidentifier, path)):
        return None
    found = importlib.import_module(f"cuda.bindings.{MODULES[root]}")
    for name in path:
        found = getattr(found, name)
    return found


def check_calls(tree):
    """Return how many calls were checked."""
    calls = 0
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            resolve(node)
        elif isinstance(node, ast.Call) and (function := resolve(node.func)):
            if isinstance(function, type):  # A struct or an enum, which has no signature.
                continue
            signature = inspect.signature(function)
            is_unpacked = any(isinstance(argument, ast.Starred) for argument in node.args)
            (signature.bind_partial if is_unpacked else signature.bind)(*node.args)
            calls += 1
    return calls


def test_every_call_fits_the_installed_bindings():
    assert sum(check_calls(tree) for _, tree, _ in parsed_sources()) > 100


@pytest.mark.parametrize(
    "code", ["cudart.cudaMalloc(1, 2)", "cudart.cudaBindTexture", "Kind.sideways"]
)
def test_the_check_catches_a_wrong_call(code):
    with pytest.raises((TypeError, AttributeError)):
        check_calls(ast.parse(code))


def test_every_device_attribute_exists():
    known = importlib.import_module("cuda.bindings.runtime").cudaDeviceAttr
    code = "\n".join(ast.unparse(tree) for _, tree, _ in parsed_sources())
    names = re.findall(r"\battribute\('(\w+)'", code)
    assert len(names) > 5
    assert [name for name in names if not hasattr(known, f"cudaDevAttr{name}")] == []
