"""The explorer of a matrix product's tiles, in a browser."""

from functools import cache

import pytest

from cudamem.figures import tile_explorer
from tests.figures.browser import counts
from tests.figures.explorer_pages import set_controls, write_page
from tests.figures.test_explorer_use import FIND_CRAMPED, ROOMS

SMALLEST = {"rows": 32, "columns": 32, "down": 16, "across": 16, "depth": 8, "buffers": 1}
LARGEST = {"rows": 256, "columns": 256, "down": 1, "across": 1, "depth": 32, "buffers": 2}


@cache
def output():
    return tile_explorer()._repr_html_()


def test_the_output_is_small_and_the_same_every_time():
    assert len(output().encode()) <= 150_000
    assert tile_explorer()._repr_html_() == output()


# The counts are the two reuses, the KiB of shared memory, the registers and the occupancy.
@pytest.mark.parametrize(
    ("settings", "expected", "verdict"),
    [
        ({}, [64, 4, 16, 124, 25], "limited by registers"),
        ({"arch": "sm_75"}, [64, 4, 16, 124, 50], "limited by registers"),
        ({"down": 4, "across": 4}, [64, 2, 16, 54, 50], "limited by registers"),
        ({"rows": 256, "columns": 64, "buffers": 1}, [51.2, 4, 10, 116, 25], "registers"),
        ({"down": 16, "across": 16}, [64, 8, 16, 372, 12.5], "would spill"),
        ({"down": 1, "across": 1}, [64, 0.5, 16, 26, 0], "may have 1,024 threads"),
        ({"rows": 256, "depth": 32, "arch": "sm_75"}, [85.3, 4, 96, 140, 0], "shared memory"),
    ],
)
def test_the_numbers_are_those_worked_by_hand(settings, expected, verdict, visit, tmp_path):
    page = visit(write_page(tmp_path, output()))
    set_controls(page, **settings)
    assert counts(page) == expected
    assert verdict in page.inner_text(".cx-verdict")
    assert "estimated, not compiled" in page.inner_text(".cx-note")


def test_the_keyboard_and_the_examples_work_it(visit, tmp_path):
    page = visit(write_page(tmp_path, output()))
    assert counts(page)[0] == 64
    for reuse in (42.7, 32):
        page.keyboard.press("Tab")
        page.keyboard.press("ArrowLeft")
        assert counts(page)[0] == reuse
    page.get_by_role("button", name="Version 3").click()
    assert counts(page) == [16, 0.5, 8, 25, 100]


@pytest.mark.parametrize(("theme", "screen"), [("light", 320), ("dark", 900)])
def test_it_has_contrast_and_fits(theme, screen, visit, tmp_path):
    page = visit(write_page(tmp_path, output(), f'data-theme="{theme}"'), screen)
    panel = page.locator(".cx-panel")
    for settings in ({}, SMALLEST, LARGEST):
        set_controls(page, **settings)
        assert panel.evaluate("panel => faintTexts(panel)") == []
        assert page.evaluate("document.documentElement.scrollWidth") <= screen
        assert panel.evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    assert page.evaluate(FIND_CRAMPED, ROOMS) == []


def test_the_still_picture_stands_in_without_scripts(visit, tmp_path):
    still = visit(write_page(tmp_path, output()), java_script_enabled=False).locator("img")
    assert still.bounding_box()["height"] > 200
    assert "25% occupancy" in still.get_attribute("alt")
