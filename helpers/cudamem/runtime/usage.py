"""Reads the assembler's report of where a kernel's values live."""

import re
from dataclasses import dataclass, field

from cudamem.runtime.signature import compile_kernel


@dataclass(frozen=True)
class Resources:
    """What the compiler gave a kernel.

    Attributes:
        registers: 32-bit registers a thread.
        local_bytes: local memory a thread, for spills and for arrays that are not in registers.
        shared_bytes: static shared memory a block.
        spill_bytes: bytes that its code stores to local memory for want of registers.
        report: the assembler's own lines about it.
    """

    registers: int
    local_bytes: int
    shared_bytes: int
    spill_bytes: int
    report: str = field(default="", repr=False, compare=False)


def resources(source: str, name: str, arch: str = "sm_90") -> Resources:
    """Compile the kernel `name` for `arch`, and return its registers and memory."""
    if not re.fullmatch(r"sm_\d+[af]?", str(arch)):
        raise ValueError(f"arch must name a real GPU's architecture, such as sm_90, not {arch!r}")
    compiled = compile_kernel(source, name, arch, verbose=True)
    # A kernel's part of the report goes on to the functions that it calls.
    parts = compiled.log.split("Compiling entry function ")
    report = next(part for part in parts if part.startswith(f"'{compiled.symbol}'"))

    def numbers(unit: str) -> list[int]:
        return [int(number) for number in re.findall(rf"(\d+) {unit}", report)]

    return Resources(
        registers=numbers("registers")[0],
        local_bytes=(numbers("bytes cumulative stack size") or numbers("bytes stack frame"))[0],
        shared_bytes=sum(numbers("bytes smem")),
        spill_bytes=sum(numbers("bytes spill stores")),
        report="\n".join(line for line in report.splitlines()[1:] if "bytes" in line),
    )
