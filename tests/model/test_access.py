import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from cudamem.model import sectors, wavefronts
from cudamem.model.access import footprint, schedule

HERE = Path(__file__).parent
# Both were read with Nsight Compute on an H200; tools/count_warps.py makes the second.
COUNTED = {
    "reference": lambda: json.loads((HERE / "reference-warps.json").read_bytes()),
    "counted": lambda: json.loads((HERE / "counted-warps.json").read_bytes())["warps"],
}


@pytest.mark.parametrize("source", COUNTED)
@pytest.mark.parametrize("model", [sectors, wavefronts])
def test_the_model_equals_the_hardwares_counters(model, source):
    cases = COUNTED[source]()
    assert {case["width"] for case in cases} == {1, 2, 4, 8, 16}
    assert [
        case for case in cases if model(case["offsets"], case["width"]) != case[model.__name__]
    ] == []


def test_no_pass_asks_a_bank_for_two_words_or_mixes_groups():
    for case in COUNTED["counted"]():
        group, count, passes = schedule(case["offsets"], case["width"])
        assert set(passes) - {None} == set(range(count))
        word_served, group_served = {}, {}
        for lane, offset in enumerate(case["offsets"]):
            assert (offset is None) == (passes[lane] is None)
            if offset is not None:
                assert group_served.setdefault(passes[lane], lane // group) == lane // group
                for word in range(offset // 4, (offset + case["width"] + 3) // 4):
                    assert word_served.setdefault((passes[lane], word % 32), word) == word


def test_a_footprint_counts_a_byte_once_however_many_lanes_want_it():
    assert footprint([8] * 32, 8) == (1, 1, 8)
    assert footprint(range(4, 132, 4), 4) == (5, 2, 128)


def test_ranges_arrays_and_short_warps():
    assert sectors(range(0, 128, 4), 4) == 4
    assert sectors(np.arange(32, dtype="u1") * 4 + 4, np.int64(4)) == 5
    assert wavefronts(np.arange(32) * 128, 4) == 32
    assert wavefronts([0, 128, None, 256], 4) == 3
    assert sectors([], 4) == wavefronts([None] * 32, 16) == 0


@pytest.mark.parametrize("model", [sectors, wavefronts])
@pytest.mark.parametrize(
    ("offsets", "width", "message"),
    [
        ([0, 6], 4, "lane 1: offset 6 is misaligned"),
        ([-4], 4, "negative"),
        ([0, 4.0], 4, "lane 1: an offset is an integer"),
        (np.zeros((2, 16), int), 4, "lane 0: an offset is an integer"),
        ([0], 3, "one of"),
        ([0], 32, "one of"),
        ([0] * 33, 4, "32 lanes"),
        (itertools.repeat(0), 4, "32 lanes"),
    ],
)
def test_an_impossible_access_is_refused(model, offsets, width, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model(offsets, width)
