"""The instructions by which a warp's lanes talk to each other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cudamem.model.access import LANES
from cudamem.trace.instructions import Entry
from cudamem.trace.ptx import Instruction
from cudamem.trace.threads import Group

Array = np.ndarray
_LANE_BITS = np.uint32(1) << np.arange(LANES, dtype=np.uint32)


def _ballot(group: Group, votes: Any) -> Array:
    bits = np.where(group.by_warp(votes, False), _LANE_BITS, np.uint32(0))
    return np.asarray(np.bitwise_or.reduce(bits, axis=1)[group.rows])


def _shuffle(op: Instruction, group: Group, value: Array, b: Array, c: Array, _: Array) -> Any:
    lane, b = group.ids % LANES, b & 31
    section = (c >> 8 & 31).astype(int)
    first = lane & section
    bound = first | c & 31 & ~section
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": first | b & ~section}[
        op.modifiers[1]
    ]
    is_inside = source >= bound if op.has("up") else source <= bound
    # CUDA leaves undefined what is read from a lane that takes no part. Here it is zero.
    return group.by_warp(value, 0)[group.rows, np.where(is_inside, source, lane)], is_inside


def _vote(op: Instruction, group: Group, votes: Array, mask: Array) -> Any:
    ayes, noes = _ballot(group, votes) & mask, _ballot(group, ~votes) & mask
    results = {"ballot": ayes, "any": ayes != 0, "all": noes == 0, "uni": (ayes == 0) | (noes == 0)}
    return results[op.modifiers[1]]


def _members(group: Group, mask: Array) -> Array:
    return np.asarray((_ballot(group, True) & mask)[:, None] & _LANE_BITS != 0)


def _match(op: Instruction, group: Group, value: Array, mask: Array) -> Any:
    members = _members(group, mask)
    agrees = members & (group.by_warp(value, 0)[group.rows] == value[:, None])
    lanes = np.bitwise_or.reduce(np.where(agrees, _LANE_BITS, np.uint32(0)), axis=1)
    is_unanimous = (agrees == members).all(axis=1)
    return lanes if op.has("any") else (np.where(is_unanimous, mask, np.uint32(0)), is_unanimous)


def _reduce(op: Instruction, group: Group, value: Array, mask: Array) -> Any:
    name, limits = op.modifiers[1], np.iinfo(op.type)
    function, neutral = {
        "add": (np.add, 0),
        "min": (np.minimum, limits.max),
        "max": (np.maximum, limits.min),
        "and": (np.bitwise_and, limits.max),
        "or": (np.bitwise_or, 0),
        "xor": (np.bitwise_xor, 0),
    }[name]
    values = np.where(_members(group, mask), group.by_warp(value, 0)[group.rows], neutral)
    return function.reduce(values, axis=1).astype(op.type)


def _barrier_vote(op: Instruction, group: Group, *operands: Array) -> Any:
    votes = np.broadcast_to(operands[-1], group.ids.shape)
    ayes, everyone = (np.bincount(group.blocks, each)[group.blocks] for each in (votes, None))
    if op.has("popc"):
        return ayes.astype(np.uint32)
    return ayes > 0 if op.has("or") else ayes == everyone


def _active_mask(_: Instruction, group: Group) -> Array:
    return _ballot(group, True)


_FUNCTIONS: dict[str, tuple[Callable[..., Any], str, str]] = {
    "shfl": (_shuffle, "TUUU", "TP"),
    "vote": (_vote, "PU", "T"),
    "match": (_match, "TU", "UP"),
    "redux": (_reduce, "TU", "T"),
    "activemask": (_active_mask, "", "T"),
    "bar.red": (_barrier_vote, "UP", "T"),
}
# Like those of `instructions.TABLE`, but each is given the group after the instruction.
ACROSS_LANES = {name: Entry(*parts) for name, parts in _FUNCTIONS.items()}
