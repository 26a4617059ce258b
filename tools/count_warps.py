"""Reads the hardware's counters for one-warp loads, to hold `cudamem.model` to.

It needs a GPU, and Nsight Compute with permission to read the counters.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cudamem import Kernel, cudart, device_info, upload
from cudamem.model.access import LANES, WIDTHS
from tools import chapters
from tools.profiler import profile

COUNTS = chapters.ROOT / "tests/model/counted-warps.json"
METRICS = {
    "sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
}
SPAN = 16384
MOST_PATTERNS = 1500
TYPES = {1: "uchar1", 2: "ushort1", 4: "uint1", 8: "uint2", 16: "uint4"}
# The offsets come as a parameter, since reading them from memory would be counted too.
SOURCE = """
struct Offsets { int of[32]; };
template <class T> __global__ void load(Offsets offsets, const char* data, T* out) {
    extern __shared__ uint4 tile[];
    int offset = offsets.of[threadIdx.x];
    if (offset < 0) return;
    out[threadIdx.x] = *(const T*)((const char*)tile + offset);
    out[32 + threadIdx.x] = *(const T*)(data + offset);
}
"""


def _pattern(rng: np.random.Generator, width: int) -> list[int | None]:
    """Random addresses seldom meet the rules for wide loads, so most patterns lie near one."""
    lane = np.arange(LANES)
    elements = [
        lane * rng.integers(0, 33) + rng.integers(0, 8),
        rng.integers(0, rng.choice([2, 8, 32, 512]), LANES),
        rng.permutation(LANES) * rng.choice([1, 2, 8]),
    ][rng.integers(3)]
    # The whole warp, or each half or quarter, makes lanes share addresses in a way of its own.
    part = rng.choice([32, 32, 16, 8])
    shared_bits = np.repeat(rng.choice([0, 0, 1, 1, 2, 2, 3, 4, 8, 16, 31], LANES // part), part)
    elements = elements[lane & ~shared_bits]
    if rng.random() < 0.2:
        elements[rng.integers(LANES)] += 1
    active = [
        np.ones(LANES, bool),
        rng.random(LANES) < rng.choice([0.1, 0.5, 0.9]),
        np.repeat(rng.random(4) < 0.5, 8),
        lane < rng.integers(1, LANES),
    ][rng.integers(4)]
    active[rng.integers(LANES)] |= not active.any()
    return [int(e * width % SPAN) if on else None for e, on in zip(elements, active, strict=True)]


def patterns(seed: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    while True:
        width = int(rng.choice(WIDTHS, p=[0.06, 0.06, 0.08, 0.35, 0.45]))
        yield {"width": width, "offsets": _pattern(rng, width)}


def launch(seed: int, seconds: float) -> None:
    """Launch one kernel a pattern until the time is up. Under the profiler each is slow."""
    deadline = time.monotonic() + seconds
    kernels = {width: Kernel(SOURCE, f"load<{name}>") for width, name in TYPES.items()}
    data, out = upload(np.zeros(SPAN, np.int8)), upload(np.zeros(1024, np.int8))
    for case in islice(patterns(seed), MOST_PATTERNS):
        offsets = np.array(
            [-1 if offset is None else offset for offset in case["offsets"]], np.int32
        )
        kernels[case["width"]](1, LANES, (offsets.view("V128"), data, out.data.ptr), SPAN)
        cudart.cudaDeviceSynchronize()
        if time.monotonic() > deadline:
            break


def counters(seed: int, seconds: float) -> list[dict[str, int]]:
    """Run this module again under the profiler, and return each launch's counts."""
    run = profile(__spec__.name, ["--launch", f"--seed={seed}", f"--seconds={seconds}"], METRICS)
    if run.failure:
        sys.exit(run.failure)
    return [each.counts for each in run.launches]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=120, help="how long to count for")
    parser.add_argument("--output", type=Path, default=COUNTS)
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.launch:
        launch(options.seed, options.seconds)
        return
    counted = zip(patterns(options.seed), counters(options.seed, options.seconds), strict=False)
    lines = ",\n".join(json.dumps(case | counts, separators=(",", ":")) for case, counts in counted)
    header = json.dumps({"format": 1, "gpu": device_info().name, "seed": options.seed})
    options.output.write_text(f'{header[:-1]}, "warps": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
