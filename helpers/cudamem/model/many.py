"""The rules of `access`, for many warps at once. A row is a warp, and -1 an idle lane."""

import numpy as np

from cudamem.model.access import BANK_BYTES, BANKS, LANES, SECTOR_BYTES

Array = np.ndarray


def _firsts(rows: Array) -> tuple[Array, Array]:
    """Each row in order, and which of its values are active and seen for the first time."""
    ordered = np.sort(rows, axis=1)
    is_first = ordered >= 0
    is_first[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    return ordered, is_first


def distinct(rows: Array) -> Array:
    return np.asarray(_firsts(rows)[1].sum(axis=1))


def sectors(offsets: Array) -> Array:
    return distinct(offsets // SECTOR_BYTES)


def _deepest_banks(words: Array, group: int) -> Array:
    ordered, is_first = _firsts(words.reshape(-1, group))
    slots = np.arange(len(ordered))[:, None] * BANKS + ordered % BANKS
    depths = np.bincount(slots[is_first], minlength=len(ordered) * BANKS)
    return np.asarray(depths.reshape(len(words), -1, BANKS).max(axis=2).sum(axis=1))


def _pairs_agree(offsets: Array, distance: int) -> Array:
    theirs = offsets[:, np.arange(LANES) ^ distance]
    return np.asarray(((offsets == theirs) | (offsets < 0) | (theirs < 0)).all(axis=1))


def wavefronts(offsets: Array, width: int, is_load: bool = True) -> Array:
    """Only a load's groups grow when its lanes agree in pairs."""
    words, group = offsets // BANK_BYTES, BANKS * BANK_BYTES // max(width, BANK_BYTES)
    passes = _deepest_banks(words, group)
    if is_load and group < LANES:
        paired = _pairs_agree(offsets, 1) | _pairs_agree(offsets, 2)
        if paired.any():
            passes[paired] = _deepest_banks(words[paired], 2 * group)
    return passes
