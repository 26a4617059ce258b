"""A kernel's `printf`."""

import numpy as np
import pytest

from tests.trace.launching import run

pytestmark = pytest.mark.nvrtc


def test_each_thread_prints_its_own_values(capsys):
    body = r"""if (t < 2) printf("%d|%5.2f|%-3s|%c|%lld|%#x|%hhu|%*d|100%%\n",
        t - 1, a[t], t ? "b" : "é", 'x', -1ll << 40, 255, 257, 3, 7);"""
    report = run(body, np.array([1.5, -2], "f4"))
    rest = "x|-1099511627776|0xff|1|  7|100%"
    assert capsys.readouterr().out == f"-1| 1.50|é  |{rest}\n0|-2.00|b  |{rest}\n"
    assert {each.space for each in report.traffic} == {"global"}


def test_a_flood_is_cut_short(capsys):
    run(r'printf("hello\n");', np.zeros(1, "i4"), grid=1000)
    out = capsys.readouterr().out
    assert (out.count("hello"), out.count("only the first 1,000")) == (1000, 1)


def test_a_wrong_format_does_no_harm(capsys):
    run('printf("%s %y %d %f %", 5ll);', np.zeros(1, "i4"), block=1)
    assert capsys.readouterr().out == " %y 0 0.000000 %"
