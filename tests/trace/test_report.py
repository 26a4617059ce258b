"""The counts of each line, the advice, and the report as text and as HTML."""

import re
from html import unescape

import numpy as np
import pytest

from cudamem import xray
from tests.trace.launching import run

pytestmark = pytest.mark.nvrtc
COLUMN = "__shared__ int s[32][%d]; s[t][0] = t; __syncthreads();\na[t] = s[31 - t][0];"


def report_of(body, **options):
    return run(body, np.zeros(4096, "i4"), block=32, **options)


def test_each_line_has_its_own_counts():
    report = report_of("int x = a[t * 8];\nx += __ldg(a + 1024);\na[2048 + 2 * t] = x;", grid=3)
    assert [report.lines[n].global_load_sectors for n in range(1, 6)] == [0, 96, 3, 0, 0]
    assert (report.global_load_sectors, report.global_store_sectors) == (99, 24)
    (store,) = report.lines[4].traffic
    assert (store.requests, store.cost, store.least, store.useful_bytes) == (3, 24, 12, 384)
    assert "global store: 3 requests, 24 sectors, 50% useful" in str(report)


def test_padding_removes_bank_conflicts():
    plain, padded = report_of(COLUMN % 32), report_of(COLUMN % 33)
    assert (plain.lines[2].shared_store_wavefronts, plain.lines[3].shared_load_wavefronts) == (
        32,
        32,
    )
    assert (padded.shared_store_wavefronts, padded.shared_load_wavefronts) == (1, 1)
    assert "31 from bank conflicts" in str(plain)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a[t] = 1;", "No access wastes"),
        ("a[t * 64] = 1;", "256 bytes apart"),
        ("a[t * 3] = 1;", "4 bytes in every 12"),
        ("a[t + 1] = 1;", "does not line up"),
        ("a[t * t * t % 4001] = 1;", "scattered"),
        (COLUMN % 32, "Pad each row"),
        ("a[t] = table[t];", "Constant memory"),
        ("int own[64] = {}; own[t] = 1; a[t] = own[a[t]];", "local memory"),
        ("a[t - 1] = 1;", "Mend line 2 first"),
    ],
)
def test_advice_fits_the_pattern(body, words):
    report = report_of(body, before="__constant__ int table[32] = {1, 2};", check=False)
    assert words in report.advice
    assert report.advice in str(report)
    assert report.advice in unescape(report._repr_html_())


def test_the_picture_shows_what_is_wasted():
    assert str(report_of("a[2 * t] = 1;")).count("#-#-#-#- #-#-#-#- #-#-#-#- #-#-#-#-") == 2


def test_source_stays_text():
    comment = "// <script>alert('&amp;')</script> {x} {used} %s </div> é"
    report = report_of(f"a[2 * t] = 1; {comment}\n// \x1b[2J")
    page = report._repr_html_()
    assert set(re.findall(r"</?(\w+)", page)) == {"div", "p", "b", "span"}
    assert comment in unescape(page)
    assert comment in str(report)
    assert "\x1b" not in str(report)


def test_a_long_source_is_cut_to_the_lines_that_matter():
    text = str(report_of("// far\n" + "//\n" * 50 + "// near\na[t] = 1;"))
    assert "near" in text
    assert "far" not in text


def test_atomics_get_no_all_clear():
    source = "__global__ void k(int* x) { atomicAdd(x + 64 * threadIdx.x, 1); }"
    assert "not costed" in xray(source, "k", 1, 32, (np.zeros(2048, "i4"),)).advice


def test_forgetting_shared_bytes_is_named():
    source = "__global__ void k(int* x) { extern __shared__ int s[]; s[0] = 1; s[*x] = 2; }"
    assert "shared_bytes" in xray(source, "k", 1, 1, (np.ones(1, "i4"),), check=False).advice
