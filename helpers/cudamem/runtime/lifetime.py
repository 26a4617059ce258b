"""Ties a CUDA resource to the Python object that owns it."""

import weakref
from collections.abc import Callable

from cudamem.runtime.api import cudart
from cudamem.runtime.errors import CudaError
from cudamem.runtime.installation import require_gpu


def _release_when_idle(release: Callable[[], object], device: int) -> None:
    try:
        with require_gpu().cuda.Device(device):
            cudart.cudaDeviceSynchronize()  # A queued copy or kernel may still use it.
            release()
    except CudaError as error:
        if not error.sticky:  # After a sticky error, only the end of the process frees anything.
            raise


def release_with(owner: object, release: Callable[[], object]) -> None:
    """Call `release`, which must not refer to `owner`, once that is gone and this GPU is idle."""
    weakref.finalize(owner, _release_when_idle, release, cudart.cudaGetDevice()).atexit = False
