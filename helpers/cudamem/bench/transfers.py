"""The copy benchmarks: cudamem beside CuPy, PyTorch and the link, with every result verified."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cudamem.bench.pools import own_pool
from cudamem.bench.timing import Timing, compare
from cudamem.bench.verdicts import WrongDataError
from cudamem.memory.pinned import pinned_empty
from cudamem.runtime.api import cudart
from cudamem.runtime.features import why_missing
from cudamem.runtime.installation import require_gpu
from cudamem.transfer.copies import download, upload
from cudamem.transfer.streaming import stream_map
from cudamem.units import GiB

OPERATIONS = ("upload", "download", "download into", "stream_map")
# What each contender is called in the report, and which one cudamem is held against.
LINK = "the link (pinned cudaMemcpy)"
OURS = {
    "upload": "cudamem.upload",
    "download": "cudamem.download",
    "download into": "cudamem.download(out=)",
    "stream_map": "cudamem.stream_map",
}
CUPY = {
    "upload": "cupy.asarray",
    "download": "cupy.asnumpy",
    "download into": "cupy.asnumpy(out=)",
    "stream_map": "CuPy round trip",
}
TORCH_PINNED = "PyTorch pin_memory().cuda()"


def cheap(rows: Any) -> Any:
    return rows + np.int32(1)


@dataclass
class Arrays:
    """Random data on both sides, and a host array to download into."""

    source: np.ndarray
    device: Any
    used: np.ndarray

    @classmethod
    def make(cls, nbytes: int, pinned: bool = False) -> "Arrays":
        source = np.random.default_rng(0).integers(0, 1 << 63, nbytes // 8).view(np.int32)
        device = require_gpu().array(source)
        if not pinned:
            return cls(source, device, np.empty_like(source))
        arrays = cls(
            pinned_empty(source.shape, source.dtype),
            device,
            pinned_empty(source.shape, source.dtype),
        )
        arrays.source[:] = source
        return arrays

    def first(self, nbytes: int) -> "Arrays":
        count = nbytes // self.source.itemsize
        return Arrays(self.source[:count], self.device[:count], self.used[:count])


def contenders(operation: str, arrays: Arrays) -> dict[str, Callable[[], Any]]:
    cupy = require_gpu()
    source, device, used = arrays.source, arrays.device, arrays.used
    ours, theirs = {
        "upload": (lambda: upload(source), lambda: cupy.asarray(source)),
        "download": (lambda: download(device), lambda: cupy.asnumpy(device)),
        "download into": (lambda: download(device, used), lambda: cupy.asnumpy(device, out=used)),
        "stream_map": (
            lambda: stream_map(cheap, source),
            lambda: cupy.asnumpy(cheap(cupy.asarray(source))),
        ),
    }[operation]
    return {OURS[operation]: ours, CUPY[operation]: theirs}


def link_contenders(operation: str, pinned: Arrays) -> dict[str, Callable[[], Any]]:
    """The ceiling: a bare copy between memory that is already pinned and already allocated."""
    kind, nbytes = cudart.cudaMemcpyKind.cudaMemcpyDefault, pinned.source.nbytes
    target = require_gpu().zeros_like(pinned.device) if operation == "upload" else None

    def up() -> Any:
        cudart.cudaMemcpy(target.data.ptr, pinned.source.ctypes.data, nbytes, kind)  # type: ignore[union-attr]
        return target

    def down() -> np.ndarray:
        cudart.cudaMemcpy(pinned.used.ctypes.data, pinned.device.data.ptr, nbytes, kind)
        return pinned.used

    links: dict[str, Callable[[], Any]] = {"upload": up, "download into": down}
    return {LINK: links[operation]} if operation in links else {}


def torch_contenders(operation: str, arrays: Arrays) -> dict[str, Callable[[], Any]]:
    if why_missing("torch"):
        return {}
    torch = importlib.import_module("torch")
    source, device = torch.from_numpy(arrays.source), torch.from_dlpack(arrays.device)
    by_operation: dict[str, dict[str, Callable[[], Any]]] = {
        "upload": {TORCH_PINNED: lambda: source.pin_memory().cuda(), "PyTorch cuda()": source.cuda},
        "download": {"PyTorch cpu()": device.cpu},
        "download into": {"PyTorch copy_()": lambda: torch.from_numpy(arrays.used).copy_(device)},
    }
    return by_operation.get(operation, {})


def verify(name: str, operation: str, function: Callable[[], Any], arrays: Arrays) -> None:
    """Check one result, then spoil it, so that a later copy cannot pass on recycled memory."""
    cupy = require_gpu()
    result = function()
    if operation == "upload":
        result = cupy.asarray(result)
        is_right = bool(cupy.array_equal(result, arrays.device))
    else:
        result = np.asarray(result)
        is_right = np.array_equal(
            result, cheap(arrays.source) if operation == "stream_map" else arrays.source
        )
    if not is_right:
        raise WrongDataError(f"{name} gave wrong data for {arrays.source.nbytes} bytes")
    result.fill(-1)
    cudart.cudaDeviceSynchronize()


def race(
    operation: str, functions: dict[str, Callable[[], Any]], arrays: Arrays, repeat: int
) -> dict[str, Timing]:
    """Verify each function, then time them in turns."""
    arrays.used.fill(-1)
    for name, function in functions.items():
        verify(name, operation, function, arrays)
    return compare(functions, repeat=repeat, warmup=0 if arrays.source.nbytes >= GiB else 1)


def stream_map_device_bytes(source: np.ndarray) -> int:
    """All the device memory that `stream_map` asks for, counted by a pool of its own."""
    with own_pool() as pool:
        stream_map(cheap, source)
        return int(pool.total_bytes())
