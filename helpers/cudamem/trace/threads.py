"""The threads that run together, and their registers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cudamem.integers import round_up
from cudamem.model.access import LANES
from cudamem.trace.ptx import Register

Array = np.ndarray


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int

    @cached_property
    def places(self) -> int:
        """The lanes that a block takes, counting the unused ones of its last warp."""
        return round_up(math.prod(self.block), LANES)


def _coordinate(number: Any, extent: tuple[int, ...], axis: int) -> Any:
    return number // math.prod(extent[:axis]) % extent[axis]


@dataclass(frozen=True)
class Batch:
    """Some consecutive blocks of a launch. A thread's id is its lane's place among theirs."""

    launch: Launch
    first_block: int
    blocks: int

    @cached_property
    def size(self) -> int:
        return self.blocks * self.launch.places

    def everyone(self) -> Array:
        ids = np.arange(self.size)
        return np.asarray(ids[ids % self.launch.places < math.prod(self.launch.block)])

    def identify(self, thread: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Its `threadIdx` and its `blockIdx`."""
        block, place = divmod(int(thread), self.launch.places)
        return (
            tuple(_coordinate(place, self.launch.block, axis) for axis in range(3)),
            tuple(
                _coordinate(self.first_block + block, self.launch.grid, axis) for axis in range(3)
            ),
        )

    def special(self, name: str, ids: Array) -> Any:
        """The value of a special register, such as %tid.x."""
        launch, (kind, _, letter) = self.launch, name.partition(".")
        axis, lane = "xyz".find(letter), ids % LANES
        values: dict[str, Callable[[], Any]] = {
            "%tid": lambda: _coordinate(ids % launch.places, launch.block, axis),
            "%ctaid": lambda: _coordinate(
                self.first_block + ids // launch.places, launch.grid, axis
            ),
            "%ntid": lambda: launch.block[axis],
            "%nctaid": lambda: launch.grid[axis],
            "%laneid": lambda: lane,
            "%lanemask_eq": lambda: 1 << lane,
            "%lanemask_lt": lambda: (1 << lane) - 1,
            "%lanemask_le": lambda: (2 << lane) - 1,
            "%lanemask_gt": lambda: -2 << lane,
            "%lanemask_ge": lambda: -1 << lane,
            "%dynamic_smem_size": lambda: launch.shared_bytes,
            "WARP_SZ": lambda: LANES,
        }
        if kind not in values:
            raise NotImplementedError(name)
        return np.atleast_1d(values[kind]())


class Group:
    """The threads of a batch that carry out an instruction together, in the order of their ids."""

    def __init__(self, batch: Batch, ids: Array) -> None:
        self.batch, self.ids = batch, ids
        is_unbroken = ids[-1] - ids[0] + 1 == len(ids)
        self.index = slice(ids[0], ids[-1] + 1) if is_unbroken else ids

    @cached_property
    def blocks(self) -> Array:
        return np.asarray(self.ids // self.batch.launch.places)

    @cached_property
    def rows(self) -> Array:
        """Each thread's warp, counting only the warps that have a thread in the group."""
        warps = self.ids // LANES
        return np.cumsum(np.concatenate(([0], warps[1:] != warps[:-1])))

    def by_warp(self, values: Any, idle: Any) -> Array:
        """A row of 32 for each of those warps."""
        values = np.broadcast_to(values, self.ids.shape)
        if isinstance(self.index, slice) and self.index.start % LANES == len(values) % LANES == 0:
            return np.asarray(values.reshape(-1, LANES))
        table = np.full((self.rows[-1] + 1, LANES), idle, values.dtype)
        table[self.rows, self.ids % LANES] = values
        return table


class Frame:
    """The registers of one call of a function, for every thread of a batch."""

    def __init__(self, batch: Batch, depth: int) -> None:
        self.depth = depth
        self._size = batch.size
        self._values: dict[str, Array] = {}

    def whole(self, register: Register) -> Array:
        if register.name not in self._values:
            self._values[register.name] = np.zeros(self._size, register.storage)
        return self._values[register.name]

    def read(self, register: Register, dtype: np.dtype, group: Group) -> Array:
        bits = self.whole(register)[group.index]
        if register.negated:
            return ~bits
        if bits.itemsize != dtype.itemsize or bits.dtype.kind == "b":
            bits = bits.astype(f"u{dtype.itemsize}")
        return bits.view(dtype)

    def write(self, register: Register, value: Array, group: Group) -> None:
        """A narrower integer is widened by its own sign."""
        bits = value.view(f"u{value.itemsize}") if value.dtype.kind == "f" else value
        self.whole(register)[group.index] = bits
