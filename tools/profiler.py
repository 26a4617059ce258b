"""Runs a module under Nsight Compute, and reads the counters of each kernel that it launches."""

import csv
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tools import chapters


class Launch(NamedTuple):
    kernel: str
    counts: dict[str, int]


class Profile(NamedTuple):
    launches: list[Launch]
    failure: str | None  # The launches before a failure are still counted.


def profile(module: str, arguments: Sequence[str], metrics: Mapping[str, str]) -> Profile:
    """Run `python -m module`. `metrics` maps each count's name to the profiler's name for it."""
    chapters.use_this_checkout()
    profiler = ["ncu", "--csv", "--page=raw", "--clock-control=none", "--cache-control=none"]
    child = [sys.executable, "-m", module, *arguments]
    command = [*profiler, f"--metrics={','.join(metrics.values())}", *child]
    try:
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        sys.exit("Nsight Compute was not found. Put its ncu on PATH.")
    lines = run.stdout.splitlines()
    launches = []
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        try:
            # Large numbers may have thousands separators.
            counts = {name: int(float(row[key].replace(",", ""))) for name, key in metrics.items()}
        except (KeyError, ValueError):
            continue  # The row of units has no numbers, nor has that of a kernel that faulted.
        launches.append(Launch(row["Kernel Name"].partition("(")[0], counts))
    if launches and not run.returncode:
        return Profile(launches, None)
    # Where rows were read, they would only crowd out the reason.
    said = "\n".join(line for line in lines if not (launches and line.startswith('"')))
    return Profile(launches, f"Nsight Compute failed:\n{said[-2000:]}\n{run.stderr[-2000:]}")
