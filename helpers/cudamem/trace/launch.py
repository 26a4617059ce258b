"""`xray`: compiles a kernel, runs it on the CPU, and reports."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cudamem.integers import checked_integer
from cudamem.model.residency import LARGEST_BLOCK, MULTIPROCESSORS
from cudamem.runtime.kernel import Extent, launch_shape
from cudamem.runtime.signature import compile_kernel
from cudamem.trace import hazards
from cudamem.trace.access import MemorySystem
from cudamem.trace.assembler import assemble
from cudamem.trace.binding import bind_arguments, bind_variables, parameter_names
from cudamem.trace.flow import runs_of
from cudamem.trace.machine import LimitError, Machine, Program
from cudamem.trace.memory import Memory
from cudamem.trace.parser import parse
from cudamem.trace.ptx import Function, Instruction, Module, Operand, Register, Variable, leaves
from cudamem.trace.report import KernelFault, Report
from cudamem.trace.tally import Traffic
from cudamem.trace.threads import Batch, Launch
from cudamem.units import MiB, format_bytes

ARCH = "sm_90"
MOST_THREADS = 2**24
MOST_STEPS = 200_000
_BATCH_THREADS, _BATCH_BYTES = 2**15, 128 * MiB


def _reachable(module: Module, kernel: Function) -> list[Function]:
    functions = [kernel]
    for function in functions:
        names = {leaf for op in function.body if op.name == "call" for leaf in leaves(op.operands)}
        called = (each for name, each in module.functions.items() if name in names)
        functions += [each for each in called if each not in functions]
    return functions


def _grain(body: list[Instruction]) -> int:
    """The narrowest access that may reach shared memory, or a word."""
    accesses = (op for op in body if op.name in ("ld", "st", "atom", "red") and op.types)
    others = ("global", "local", "const", "param")
    return min([4, *(op.type.itemsize for op in accesses if not op.has(*others))])


def _batches(launch: Launch, used: Sequence[Operand], system: MemorySystem) -> Iterator[Batch]:
    """The first batches are small, so that an endless loop is met while steps are cheap."""
    own = sum(each.storage.itemsize for each in used if isinstance(each, Register))
    own += sum(each.size for each in used if isinstance(each, Variable) and each.space == "local")
    shared = system.memory.shared_bytes * (1 + hazards.BYTES_A_CELL // system.grain)
    fitting = _BATCH_BYTES // (own * launch.places + shared + 1)
    most = max(1, min(_BATCH_THREADS // launch.places, fitting))
    first, total = 0, math.prod(launch.grid)
    while first < total:
        count = min(most, total - first, max(1, 15 * first))
        yield Batch(launch, first, count)
        first += count


def _without_printing(traffic: tuple[Traffic, ...], body: list[Instruction]) -> tuple[Traffic, ...]:
    """The arguments of `printf` go through local memory, which is no array of the reader's."""
    passing = {(op.line, "local", "store") for op in body if "vprintf" in op.operands}
    return tuple(each for each in traffic if (each.line, each.space, each.kind) not in passing)


def xray(
    source: str,
    name: str,
    grid: Extent,
    block: Extent,
    args: Sequence[Any],
    shared_bytes: int = 0,
    *,
    symbols: Mapping[str, np.ndarray] | None = None,
    check: bool = True,
    max_steps: int = MOST_STEPS,
) -> Report:
    """Run the kernel `name` on the CPU, and count its memory traffic as an H100 would.

    The launch is `Kernel`'s, but pointers take NumPy arrays, which are changed in place.
    `symbols` gives arrays to stand for `__device__` and `__constant__` variables. They are taken
    as bytes, so only their size is checked.

    Raises KernelFault if the kernel goes out of bounds, races and so on; with `check=False` the
    report lists such faults instead. Raises UnsupportedError for an instruction that it cannot
    run, and LimitError for a launch of over 2²⁴ threads, or when the threads that run together
    have taken `max_steps` steps. Most instructions are one step, and an access to memory is from
    5 to about 50. After any error the arrays are as they were.
    """
    launch = Launch(*launch_shape(grid, block, shared_bytes), operator.index(shared_bytes))
    max_steps = checked_integer("max_steps", max_steps, 1)
    if (in_block := math.prod(launch.block)) > LARGEST_BLOCK:
        raise ValueError(f"a block may have {LARGEST_BLOCK:,} threads, and {block} is {in_block:,}")
    if (threads := launch.places * math.prod(launch.grid)) > MOST_THREADS:
        raise LimitError(
            f"The X-ray takes {MOST_THREADS:,} threads at most, and this launch has {threads:,}. "
            "A few blocks show the same pattern."
        )
    compiled = compile_kernel(source, name, ARCH)
    module = parse(compiled.ptx)
    functions = _reachable(module, module.functions[compiled.symbol])
    if (most := functions[0].most_threads) and in_block > most:
        raise ValueError(f"{name}'s __launch_bounds__ allow {most} threads, and block is {block}")
    body = [op for function in functions for op in function.body]
    used = list(dict.fromkeys(leaf for op in body for leaf in leaves(op.operands)))

    variables = [each for each in used if isinstance(each, Variable)]
    shared = sorted((each for each in variables if each.space == "shared"), key=lambda v: v.order)
    memory = Memory(shared, launch.shared_bytes)
    has = MULTIPROCESSORS[ARCH]
    if (taken := max(memory.shared_bytes, shared_bytes)) > has.shared_bytes - has.reserved_bytes:
        raise ValueError(f"no block can have {format_bytes(taken)} of shared memory")
    names = parameter_names(source, name, len(compiled.parameters))
    parameters = dict(zip(names, compiled.parameters, strict=True))
    arrays = bind_arguments(memory, functions[0], name, parameters, args)
    common = [each for each in module.variables.values() if each.space in ("global", "const")]
    arrays += bind_variables(memory, common, symbols or {})

    program: Program = {each.name: (each, runs_of(each)) for each in functions}
    for _, runs in program.values():
        assemble(runs, {each: memory.segment_of(each, 0).start for each in shared})
    lines = source.split("\n")

    def quote(line: int) -> str:
        return f"line {line}: {lines[line - 1].strip()}" if 0 < line <= len(lines) else "no line"

    system = MemorySystem(memory, _grain(body))
    machine = Machine(program, system, max_steps, quote)
    saved = [(array, array.copy()) for array in arrays if array.flags.writeable]
    try:
        with np.errstate(all="ignore"):
            for batch in _batches(launch, used, system):
                machine.run(compiled.symbol, batch)
        traffic = _without_printing(system.tally.all(), body)
        report = Report(source, name, launch, traffic, system.faults.all())
        if check and report.faults:
            raise KernelFault(report)
    except BaseException:
        for array, before in saved:
            array[:] = before
        raise
    return report
