"""The book's figures. They take data and measure nothing.

They serve the chapters and change with them: this is not part of the stable interface.
"""

from cudamem.figures.explorers import bank_explorer, occupancy_explorer, sector_explorer
from cudamem.figures.inside_gpu import (
    bank_layouts,
    card,
    coalescing,
    constant_broadcast,
    halving,
    load_paths,
    registers_and_local,
    texture_layout,
    threads,
    tile_turn,
)
from cudamem.figures.moving_data import (
    copy_kinds,
    engines,
    host_and_device,
    integrated_gpu,
    paging,
    staging,
    zero_copy,
)
from cudamem.figures.plots import bars, curves, images
from cudamem.figures.timelines import timelines

__all__ = [
    "bank_explorer",
    "bank_layouts",
    "bars",
    "card",
    "coalescing",
    "constant_broadcast",
    "copy_kinds",
    "curves",
    "engines",
    "halving",
    "host_and_device",
    "images",
    "integrated_gpu",
    "load_paths",
    "occupancy_explorer",
    "paging",
    "registers_and_local",
    "sector_explorer",
    "staging",
    "texture_layout",
    "threads",
    "tile_turn",
    "timelines",
    "zero_copy",
]
