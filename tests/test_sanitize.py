"""`make sanitize` must be able to fail."""

import re
import subprocess
import sys

import pytest

from tools.chapters import ROOT

PLANTED = """
import cupy as cp
import pytest
import cudamem

@pytest.mark.gpu
def test_planted():
    {}
"""
WRITE = "__global__ void write(int* x, int i) { x[i] = 1; }"
FAULTS = {
    "Leaked 1,?000 bytes": "cudamem.cudart.cudaMalloc(1000)",
    "Invalid __global__ write": f"cudamem.Kernel({WRITE!r}, 'write')(1, 1, (cp.empty(9, 'i4'), 9))",
}


@pytest.mark.gpu
@pytest.mark.needs("sanitizer")
@pytest.mark.parametrize("report", FAULTS)
def test_a_planted_fault_is_reported(report, tmp_path):
    path = tmp_path / "test_planted.py"
    path.write_text(PLANTED.format(FAULTS[report]))
    command = ["make", "sanitize", f"PYTHON={sys.executable}", f"SANITIZED={path}", "ARGS="]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode != 0
    assert re.search(report, run.stdout), run.stdout + run.stderr
