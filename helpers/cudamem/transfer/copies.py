"""`upload` and `download`: each picks the quickest route for the array that it is given."""

from contextlib import closing
from typing import Any

import numpy as np

from cudamem.memory.dtypes import device_dtype, is_plain
from cudamem.runtime.api import cudart, error_for
from cudamem.runtime.errors import INVALID_VALUE, CudaError
from cudamem.runtime.installation import require_gpu
from cudamem.transfer.checks import check_fits, host_array, type_name, writable_array
from cudamem.transfer.lanes import Direction
from cudamem.transfer.staging import Transfer, is_one_pinned_range, queue_copy
from cudamem.transfer.workers import worker_count
from cudamem.units import MiB

# Up to here, waking the workers costs more than they save.
LARGEST_DIRECT = 16 * MiB


def device_empty(shape: tuple[int, ...], dtype: np.dtype) -> Any:
    cupy = require_gpu()
    try:
        return cupy.ndarray(shape, dtype)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise error_for("cudaMalloc", error.status) from error


def _copy(
    direction: Direction, host: np.ndarray, device: Any, direct: bool, wait: bool = True
) -> None:
    """Copy after the current stream's work. `device` is C-contiguous."""
    if host.nbytes == 0:
        return
    stream = require_gpu().cuda.get_current_stream().ptr
    if direct:
        try:
            queue_copy(direction, host, device, stream)
            if wait:
                cudart.cudaStreamSynchronize(stream)
            return
        except CudaError as error:
            # CUDA refuses a host range that is only partly registered. Staging copes with one.
            if error.code != INVALID_VALUE:
                raise
        except KeyboardInterrupt:
            cudart.cudaStreamSynchronize(stream)
            raise
    # The workers use their own streams, so the array's earlier readers and writers must end first.
    cudart.cudaStreamSynchronize(stream)
    with closing(Transfer(direction, host, device)) as transfer:
        transfer.start(worker_count())
        transfer.finish()


def upload_in_c_order(host: np.ndarray, wait: bool = True) -> Any:
    """Without `wait`, the caller must keep `host` as it is until the current stream is done."""
    dtype = device_dtype(host.dtype)
    device = device_empty(host.shape, dtype)
    if host.nbytes > LARGEST_DIRECT:
        _copy("up", host, device, is_one_pinned_range(host), wait)
    elif is_plain(host):
        _copy("up", host, device, direct=True, wait=wait)
    else:
        # Queued work may still be writing to the source, if that is pinned.
        cudart.cudaStreamSynchronize(require_gpu().cuda.get_current_stream().ptr)
        _copy("up", host.astype(dtype, order="C"), device, direct=True)
    return device


def upload(array: Any) -> Any:
    """Copy a NumPy array to the current GPU, and return it as a `cupy.ndarray`.

    The copy is complete on return: the source is free to change, and any stream may use the
    result. Any strides and either byte order will do. A Fortran-ordered array stays so; any
    other arrives in C order.
    """
    host = host_array(array)
    if host.flags.fnc:
        return upload_in_c_order(host.T).T
    return upload_in_c_order(host)


def _downloads_directly(host: np.ndarray, is_new: bool) -> bool:
    if not is_plain(host):
        return False
    if host.nbytes <= LARGEST_DIRECT or is_one_pinned_range(host):
        return True
    # The driver's own download is as quick as two workers, unless page faults hold it up,
    # and only a large new array is sure to be made of fresh pages.
    if host.nbytes <= 128 * MiB:
        return worker_count() < 8
    return worker_count() < (2 if is_new else 3)


def download(array: Any, out: np.ndarray | None = None) -> np.ndarray:
    """Copy a `cupy.ndarray` to the host, after the work queued on the current stream.

    Returns an ordinary NumPy array in C order, or `out`, which must have the same shape and
    dtype and may have any strides and byte order. Reusing `out` is faster: fresh pages
    cost a fault each.
    """
    cupy = require_gpu()
    if not isinstance(array, cupy.ndarray):
        raise TypeError(
            f"download takes a cupy.ndarray, not {type_name(array)}. "
            "For another library's GPU array, pass cupy.asarray() of it, which does not copy."
        )
    is_new = out is None
    if out is None:
        host = out = np.empty(array.shape, array.dtype)
    else:
        host = writable_array(out)
        check_fits(host, array.shape, array.dtype)
        if host.flags.fnc:
            host, array = host.T, array.T
    with array.device:
        packed = array if array.flags.c_contiguous else array.copy("C")
        _copy("down", host, packed, _downloads_directly(host, is_new))
    return out
