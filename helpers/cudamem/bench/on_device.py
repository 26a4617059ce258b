"""The kernel benchmarks: the book's beside cuBLAS, CuPy, PyTorch and cudaMemcpy, all verified."""

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cudamem.bench import kernels
from cudamem.bench.kernel_rows import BOOK as BOOK
from cudamem.bench.kernel_rows import device_copy
from cudamem.bench.verdicts import WrongDataError
from cudamem.interop.cupy_adapter import require_cupy
from cudamem.runtime.features import why_missing
from cudamem.timing.clocks import Timing, compare
from cudamem.transfer.copies import download, upload

GEAM = "cuBLAS geam"
CUPY_TRANSPOSE = "cupy.copyto(out, a.T)"
MEMCPY = "cudaMemcpy"
TORCH_TRIAD = "torch.add(alpha=)"
CUPY_SUM = "cupy.sum"
_SCALE = 2  # A power of two, so that fusing the multiply and the add changes no bit.

Contenders = dict[str, Callable[[], Any]]


def _transposes(a: Any, out: Any) -> Contenders:
    cupy = require_cupy()

    def with_cupy() -> Any:
        cupy.copyto(out, a.T)
        return out

    contenders: Contenders = {BOOK: lambda: kernels.transpose(a, out), CUPY_TRANSPOSE: with_cupy}
    try:
        cublas = importlib.import_module("cupy.cublas")
        cupy.cuda.device.get_cublas_handle()
    except (ImportError, RuntimeError):  # The book itself installs no cuBLAS.
        return contenders
    # cuBLAS counts columns first, so it is given each matrix's Fortran-ordered view.
    return contenders | {GEAM: lambda: cublas.geam("T", "N", 1, a.T, 0, out.T, out=out.T).T}


def _copies(a: Any, out: Any) -> Contenders:
    copy = device_copy(a, out)

    def memcpy() -> Any:
        copy()
        return out

    return {BOOK: lambda: kernels.copy(a, out), MEMCPY: memcpy}


def _triads(a: Any, b: Any, out: Any) -> Contenders:
    contenders: Contenders = {BOOK: lambda: kernels.triad(a, b, _SCALE, out)}
    if why_missing("torch"):
        return contenders
    torch = importlib.import_module("torch")
    first, second, result = map(torch.from_dlpack, (a, b, out))
    return contenders | {TORCH_TRIAD: lambda: torch.add(first, second, alpha=_SCALE, out=result)}


def verify_and_compare(contenders: Contenders, expected: Any, rtol: float = 0) -> dict[str, Timing]:
    """Verify each, spoiling its result so that the next cannot pass on it, then time them."""
    cupy = require_cupy()
    for name, function in contenders.items():
        result = cupy.asarray(function())
        if rtol:
            is_right = math.isclose(float(result), expected, rel_tol=rtol)
        else:
            is_right = np.array_equal(download(result), expected)
        if not is_right:
            raise WrongDataError(f"{name} gave a wrong result")
        result.fill(np.nan)
    return compare(contenders, repeat=31, clock="device", cold=True)


def _transposed(matrix: np.ndarray) -> np.ndarray:
    """In strips, since NumPy's own transposing copy misses the CPU's caches."""
    result = np.empty_like(matrix)
    for top in range(0, len(matrix), 64):
        result[:, top : top + 64] = matrix[top : top + 64].T
    return result


def compare_all(nbytes: int) -> Iterator[tuple[str, int, dict[str, Timing]]]:
    """Yield each operation, the bytes that it reads and writes, and its contenders' times."""
    side = math.isqrt(nbytes // 4)
    host = np.random.default_rng(0).random((side, side), dtype=np.float32)
    flipped = _transposed(host)
    a, b = upload(host), upload(flipped)
    out = require_cupy().full_like(a, np.nan)
    yield "transpose", 2 * a.nbytes, verify_and_compare(_transposes(a, out), flipped)
    yield "copy", 2 * a.nbytes, verify_and_compare(_copies(a, out), host)
    yield "triad", 3 * a.nbytes, verify_and_compare(_triads(a, b, out), host + _SCALE * flipped)
    sums = {BOOK: lambda: kernels.add_up(a), CUPY_SUM: a.sum}
    yield "reduction", a.nbytes, verify_and_compare(sums, host.sum(dtype=np.float64), rtol=1e-6)
