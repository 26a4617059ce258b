"""Moves managed memory, with the call that CUDA 12 and 13 name differently."""

from cudamem.runtime.api import cudart


def prefetch(address: int, nbytes: int, device: int | None, stream: int) -> None:
    """Queue a migration to the GPU `device`, or to the host if that is None."""
    kinds, location = cudart.cudaMemLocationType, cudart.cudaMemLocation()
    if device is None:
        location.type = kinds.cudaMemLocationTypeHost
    else:
        location.type, location.id = kinds.cudaMemLocationTypeDevice, device
    call = getattr(cudart, "cudaMemPrefetchAsync_v2", cudart.cudaMemPrefetchAsync)
    call(address, nbytes, location, 0, stream)
