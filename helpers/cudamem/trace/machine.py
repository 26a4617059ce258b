"""Runs a kernel's threads, a batch of blocks at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cudamem.trace.access import MemorySystem
from cudamem.trace.decoding import Decoder, Step
from cudamem.trace.flow import Run
from cudamem.trace.ptx import TYPES, Function, Instruction, Register, UnsupportedError, Variable
from cudamem.trace.threads import Batch, Frame, Group

Array = np.ndarray
Program = dict[str, tuple[Function, list[Run]]]
_DEEPEST_CALL = 64
_LIBRARY_CALLS = {"vprintf": "printf", "malloc": "malloc", "free": "free"}


class LimitError(ValueError):
    """A launch is too large for the X-ray, or runs too long."""


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.sort(np.concatenate(parts), kind="stable")


class Machine:
    def __init__(
        self, program: Program, system: MemorySystem, max_steps: int, quote: Callable[[int], str]
    ) -> None:
        self._program, self._system, self._max_steps, self._quote = (
            program,
            system,
            max_steps,
            quote,
        )
        self._decoder = Decoder(system, self._call)
        self._steps: dict[Instruction, Step] = {}
        self._taken = 0
        self._ended: Array

    def run(self, name: str, batch: Batch) -> None:
        self._system.start(batch)
        self._taken, self._ended = 0, np.zeros(batch.size, bool)
        self._execute(self._program[name][1][0], Frame(batch, 0), Group(batch, batch.everyone()))

    def _execute(self, entry: Run, frame: Frame, everyone: Group) -> None:
        ready: dict[tuple[float, ...], tuple[Run, list[Array]]] = {}
        waiting: dict[Run, list[Array]] = {}

        def send(ids: Array, to: Run, rank: tuple[float, ...]) -> None:
            if len(ids):
                ready.setdefault(rank, (to, []))[1].append(ids)

        def go_through(run: Run, ids: Array) -> None:
            for to, leaving in self._go_through(run, frame, Group(everyone.batch, ids)):
                send(leaving, to, run.ranks[to])

        send(everyone.ids, entry, ())
        while ready or waiting:
            while ready:
                run, parts = ready.pop(min(ready))
                if run.starts_with_barrier:
                    waiting.setdefault(run, []).extend(parts)
                else:
                    go_through(run, _joined(parts))
            # Every thread that has not ended is now at a barrier.
            arrived = {run: _joined(parts) for run, parts in waiting.items()}
            waiting.clear()
            self._check_barriers(everyone.batch, arrived)
            for run, ids in arrived.items():
                go_through(run, ids)

    def _check_barriers(self, batch: Batch, arrived: dict[Run, Array]) -> None:
        line_of_block = np.zeros(batch.blocks, int)
        for run, ids in arrived.items() if len(arrived) > 1 else ():
            blocks, line = ids // batch.launch.places, run.body[0].line
            if len(apart := ids[line_of_block[blocks] > 0]):
                other = line_of_block[apart[0] // batch.launch.places]
                detail = f"waits here, while others of its block wait on line {other}"
                self._system.faults.add("barrier", line, batch, apart, detail)
            line_of_block[blocks] = line

    def _go_through(self, run: Run, frame: Frame, group: Group) -> list[tuple[Run, Array]]:
        """Carry out a run, and return where each thread goes next."""
        self._taken += len(run.body) + 1
        if self._taken > self._max_steps:
            raise self._too_long(run, group)
        for op in run.body:
            self._step(op, frame, group)
            if op.name in ("call", "trap") and self._ended[group.index].any():
                if not len(alive := group.ids[~self._ended[group.index]]):
                    return []
                group = Group(group.batch, alive)
        ending, ids = run.ending, group.ids
        if ending is None:
            return [(run.next, ids)] if run.next else []
        takes = frame.read(ending.guard, TYPES["pred"], group) if ending.guard else np.True_
        ways = [(run.next, ids[~takes])] if run.next else []
        if ending.name == "exit":
            self._ended[ids[takes] if ending.guard else ids] = True
        elif ending.name == "brx":
            choice = self._decoder.reader(ending.operands[0], TYPES["u32"])(frame, group)
            ways += [(to, ids[takes & (choice == n)]) for n, to in enumerate(run.targets)]
        elif ending.name == "bra":
            ways.append((run.targets[0], ids[takes] if ending.guard else ids))
        return ways

    def _too_long(self, run: Run, group: Group) -> LimitError:
        line = (run.ending or run.body[-1]).line
        thread, block = group.batch.identify(group.ids[0])
        earlier = "".join(f"\nBefore that: {fault}" for fault in self._system.faults.all()[:3])
        return LimitError(
            f"Stopped after {self._max_steps:,} instructions, with thread {thread} of block "
            f"{block} at {self._quote(line)}\nThe loop may be endless, or may wait for another "
            f"thread, which the X-ray cannot do. If it is only long, raise max_steps.{earlier}"
        )

    def _step(self, op: Instruction, frame: Frame, group: Group) -> None:
        if op.guard:
            if not len(ids := group.ids[frame.read(op.guard, TYPES["pred"], group)]):
                return
            group = Group(group.batch, ids)
        try:
            if op.name == "trap":
                self._stop(op, group, "traps")
                return
            if op not in self._steps:
                self._steps[op] = self._decoder.decode(op)
            self._steps[op](frame, group)
        except UnsupportedError:
            raise
        except NotImplementedError as error:
            what = f"{error} (in the instruction {op})" if str(error) else f"the instruction {op}"
            raise UnsupportedError(
                f"The X-ray cannot run {what}, at {self._quote(op.line)}"
            ) from None

    def _stop(self, op: Instruction, group: Group, detail: str) -> None:
        self._system.faults.add("trap", op.line, group.batch, group.ids, detail)
        self._ended[group.index] = True

    def _pass(self, source: Any, source_depth: int, target: Any, depth: int, group: Group) -> None:
        if not (isinstance(source, Variable) and isinstance(target, Variable)):
            raise NotImplementedError
        ends = (
            self._system.memory.segment_of(*end)
            for end in ((source, source_depth), (target, depth))
        )
        given, taken = (end.storage.reshape(group.batch.size, -1) for end in ends)
        taken[group.index, : source.size] = given[group.index, : source.size]

    def _call(self, op: Instruction, frame: Frame, group: Group) -> None:
        operands = list(op.operands)
        results = operands.pop(0) if isinstance(operands[0], tuple) else ()
        name, arguments = operands[0], operands[1] if len(operands) > 1 else ()
        if name == "__assertfail":
            self._stop(op, group, "fails an assertion")
            return
        if isinstance(name, Register):
            raise NotImplementedError("a call through a pointer")
        if name not in self._program:
            raise NotImplementedError(_LIBRARY_CALLS.get(str(name), str(name)))
        if frame.depth == _DEEPEST_CALL:
            raise LimitError(f"Calls are nested {_DEEPEST_CALL} deep, at {self._quote(op.line)}")
        assert isinstance(results, tuple)
        assert isinstance(arguments, tuple)
        (function, runs), depth = self._program[str(name)], frame.depth + 1
        for argument, parameter in zip(arguments, function.parameters, strict=True):
            self._pass(argument, frame.depth, parameter, depth, group)
        self._execute(runs[0], Frame(group.batch, depth), group)
        for result, target in zip(function.results, results, strict=True):
            self._pass(result, depth, target, frame.depth, group)
