"""Empties the L2 cache of whatever is about to be timed."""

from collections.abc import Callable
from functools import cache

from cudamem.runtime.device import attribute
from cudamem.runtime.installation import require_gpu
from cudamem.runtime.kernel import Kernel

# Writing would evict as well, but would leave the timed work to write the dirty lines back.
_SOURCE = """
__global__ void read_through(uint4* zeros) {
    uint4* mine = zeros + blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (mine->x) mine->y = 0;  // Never true, but the compiler cannot know.
}
"""
_BLOCK, _BYTES_A_THREAD = 256, 16


@cache
def _kernel() -> Kernel:
    return Kernel(_SOURCE, "read_through")


def l2_evictor() -> Callable[[], None]:
    """Return a function that queues the eviction. It owns the memory that this takes."""
    cupy = require_gpu()
    blocks = 3 * attribute("L2CacheSize") // (_BLOCK * _BYTES_A_THREAD) + 1
    zeros = cupy.zeros(blocks * _BLOCK * _BYTES_A_THREAD // 4, "uint32")
    return lambda: _kernel()(blocks, _BLOCK, (zeros,))
