"""Kernels whose launches are checked."""

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cudamem.runtime.api import cudart, driver
from cudamem.runtime.arguments import pack_arguments
from cudamem.runtime.device import architecture, attribute
from cudamem.runtime.installation import OLDEST_ARCH, require_gpu, why_no_gpu
from cudamem.runtime.lifetime import release_with
from cudamem.runtime.signature import compile_kernel

Extent = int | Sequence[int]
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)


def three_dimensions(what: str, extent: Any, largest: tuple[int, int, int]) -> tuple[int, ...]:
    try:
        sizes = [
            operator.index(size) for size in (extent if isinstance(extent, Sequence) else [extent])
        ]
    except TypeError:
        raise TypeError(f"{what} must be one to three integers, not {extent!r}") from None
    if not 1 <= len(sizes) <= 3 or not all(
        1 <= size <= top for size, top in zip(sizes, largest, strict=False)
    ):
        raise ValueError(
            f"{what} must be one to three sizes from 1 up to {largest}, not {extent!r}"
        )
    return (*sizes, 1, 1)[:3]


def launch_shape(
    grid: Extent, block: Extent, shared_bytes: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if operator.index(shared_bytes) < 0:
        raise ValueError(f"shared_bytes must not be negative, and is {shared_bytes}")
    return three_dimensions("grid", grid, _LARGEST_GRID), three_dimensions(
        "block", block, _LARGEST_BLOCK
    )


class _Loaded(NamedTuple):
    module: Any
    function: Any
    most_threads: int
    most_shared_bytes: int


class Kernel:
    """The `__global__` function `name` in the CUDA C++ `source`, compiled now.

    `name` may instantiate a template, as in "scale<float>". Without a GPU the source is still
    compiled, for the oldest supported card, so that its mistakes show.

    Launch it as `kernel(grid, block, args)`, on CuPy's current stream. A pointer parameter takes
    a contiguous device array or pinned NumPy array of the right dtype, an address that CUDA
    knows, or None. A number is converted to the parameter's type if it fits.
    """

    def __init__(self, source: str, name: str) -> None:
        self.source, self.name = source, name
        arch = OLDEST_ARCH if why_no_gpu() else architecture()
        self._parameters = compile_kernel(source, name, arch).parameters
        self._loaded: dict[int, _Loaded] = {}

    def _load(self) -> _Loaded:
        compiled = compile_kernel(self.source, self.name, architecture())
        module = driver.cuModuleLoadData(compiled.cubin)
        release_with(self, lambda: driver.cuModuleUnload(module))
        function = driver.cuModuleGetFunction(module, compiled.symbol.encode())
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        most_threads = driver.cuFuncGetAttribute(limit, function)
        return _Loaded(module, function, most_threads, attribute("MaxSharedMemoryPerBlockOptin"))

    def _on(self, device: int) -> _Loaded:
        cudart.cudaSetDevice(device)  # A new thread has no context until this is called.
        if device not in self._loaded:
            # Of two threads that load at once, both must end up with the same variables.
            self._loaded.setdefault(device, self._load())
        return self._loaded[device]

    @property
    def function(self) -> Any:
        """The `CUfunction` on the current GPU, for the driver's calls. It lives as long as this."""
        return self._on(cudart.cudaGetDevice()).function

    @property
    def module(self) -> Any:
        """The `CUmodule`, likewise. Each `Kernel` has its own copy of the source's variables."""
        return self._on(cudart.cudaGetDevice()).module

    def __call__(
        self, grid: Extent, block: Extent, args: Sequence[Any], shared_bytes: int = 0
    ) -> None:
        """Queue the kernel and return. `shared_bytes` is its dynamic shared memory a block."""
        blocks, threads = launch_shape(grid, block, shared_bytes)
        stream = require_gpu().cuda.get_current_stream()
        device = cudart.cudaGetDevice()
        _, function, most_threads, most_shared = self._on(device)
        packed = pack_arguments(self.name, self._parameters, args, device)
        if threads[0] * threads[1] * threads[2] > most_threads:
            raise ValueError(
                f"{self.name} allows {most_threads} threads a block, and block is {block}"
            )
        if shared_bytes > most_shared:
            raise ValueError(
                f"this GPU gives a block {most_shared} bytes of shared memory, not {shared_bytes}"
            )
        if shared_bytes:  # More than 48 KiB has to be asked for.
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.cuFuncSetAttribute(function, limit, shared_bytes)
        table = np.array([argument.ctypes.data for argument in packed], np.uint64)
        driver.cuLaunchKernel(
            function, *blocks, *threads, shared_bytes, stream.ptr, table.ctypes.data, 0
        )

    def __repr__(self) -> str:
        return f"<Kernel {self.name}({', '.join(map(str, self._parameters))})>"


_DELAY_SOURCE = """
__device__ unsigned long long now() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}
__global__ void delay(unsigned long long nanoseconds) {
    unsigned long long start = now();
    while (now() - start < nanoseconds) {}
}
"""


@cache
def _delay_kernel() -> Kernel:
    return Kernel(_DELAY_SOURCE, "delay")


def delay(seconds: float) -> None:
    """Queue a one-thread kernel that holds up the current stream for `seconds`, 1 at most."""
    if not 0 <= seconds <= 1:
        raise ValueError(f"a delay must be from 0 to 1 second, not {seconds}")
    _delay_kernel()(1, 1, (round(seconds * 1e9),))
