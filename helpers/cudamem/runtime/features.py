"""The optional things that some of the book's cells need."""

import importlib
import importlib.util
import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

from cudamem.runtime.api import cudart
from cudamem.runtime.device import attribute, driver_attribute
from cudamem.runtime.installation import why_no_gpu


class Feature(NamedTuple):
    description: str
    is_present: Callable[[], object]


def _torch_has_cuda() -> bool:
    return bool(
        importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available()
    )


FEATURES = {
    "host-register": Feature(
        "a GPU that supports cudaHostRegister", lambda: attribute("HostRegisterSupported")
    ),
    "two-copy-engines": Feature(
        "a GPU with two or more copy engines", lambda: attribute("AsyncEngineCount") > 1
    ),
    "discrete": Feature(
        "a discrete GPU, with memory of its own", lambda: not attribute("Integrated")
    ),
    "integrated": Feature("an integrated GPU, such as a Jetson's", lambda: attribute("Integrated")),
    "peers": Feature(
        "two GPUs that can reach each other's memory",
        lambda: (
            cudart.cudaGetDeviceCount() > 1
            and all(cudart.cudaDeviceCanAccessPeer(*pair) for pair in ((0, 1), (1, 0)))
        ),
    ),
    "concurrent-managed": Feature(
        "concurrent access to managed memory, which Windows, WSL and most Jetsons lack",
        lambda: attribute("ConcurrentManagedAccess"),
    ),
    "pageable-access": Feature(
        "a GPU that can read pageable memory, through HMM or on Grace",
        lambda: attribute("PageableMemoryAccess"),
    ),
    "virtual-memory": Feature(
        "a GPU with virtual memory management",
        lambda: driver_attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"),
    ),
    "compression": Feature(
        "a GPU with compressible memory", lambda: driver_attribute("GENERIC_COMPRESSION_SUPPORTED")
    ),
    "file-descriptors": Feature(
        "a GPU that can export memory as a file descriptor",
        lambda: driver_attribute("HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED"),
    ),
    "linux": Feature("Linux", lambda: sys.platform == "linux"),
    "nvcc": Feature("nvcc, the CUDA toolkit's compiler, on the PATH", lambda: shutil.which("nvcc")),
    "torch": Feature("PyTorch with CUDA support", _torch_has_cuda),
}


def why_missing(feature: str) -> str | None:
    """Return "needs ..." if this machine lacks the feature, else None."""
    if feature not in FEATURES:
        raise ValueError(f"unknown feature {feature!r}; the features are {', '.join(FEATURES)}")
    description, is_present = FEATURES[feature]
    return None if not why_no_gpu() and is_present() else f"needs {description}"
