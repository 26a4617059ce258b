"""The rules for many warps at once agree with those for one."""

import numpy as np
import pytest

from cudamem.model import access, many


def warps(rng, width):
    """Scattered, strided and paired accesses, with none, some or most of the lanes idle."""
    lanes = np.arange(32)
    rows = [rng.integers(0, top, 32) for top in (2, 8, 40, 300, 2**34) for _ in range(20)]
    rows += [lanes * step + rng.integers(64) for step in range(66)]
    rows += [row[lanes & ~bits] for row in rows for bits in (1, 2, 3)]
    table = np.array(rows) * width
    idle = rng.random(table.shape) < rng.choice([0, 0, 0.2, 0.9, 1], (len(table), 1))
    return np.where(idle, -1, table)


@pytest.mark.parametrize("width", access.WIDTHS)
def test_every_warp_costs_what_it_does_alone(rng, width):
    table = warps(rng, width)
    alone = [[None if at < 0 else at for at in row] for row in table.tolist()]
    assert many.sectors(table).tolist() == [access.sectors(row, width) for row in alone]
    assert many.distinct(table).tolist() == [len(set(row) - {None}) for row in alone]
    passes = many.wavefronts(table, width)
    assert passes.tolist() == [access.wavefronts(row, width) for row in alone]
    stores = many.wavefronts(table, width, is_load=False)
    assert (stores >= passes).all() if width > 4 else (stores == passes).all()
