"""Arrays over memory that something else owns. Each keeps that owner alive."""

import math
from typing import Any

import numpy as np

from cudamem.runtime.installation import require_gpu


class _HostBytes:
    def __init__(self, address: int, nbytes: int, owner: object) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (address, False),
        }


def host_view(address: int, shape: tuple[int, ...], dtype: np.dtype, owner: object) -> np.ndarray:
    nbytes = max(1, math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, buffer=np.asarray(_HostBytes(address, nbytes, owner)))


def device_view(
    address: int, shape: tuple[int, ...], dtype: np.dtype, owner: object, device: int
) -> Any:
    cupy = require_gpu()
    nbytes = math.prod(shape) * dtype.itemsize
    memory = cupy.cuda.UnownedMemory(address, nbytes, owner, device)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))
