"""Running a child under a tool, and knowing whether the profiler may be used."""

import psutil
import pytest

from cudamem import run_in_child
from cudamem.runtime import profilers


def test_a_child_runs_under_a_command():
    def show():
        import os

        print(os.environ["WHO"])

    assert run_in_child(show, under=["env", "WHO=a b; $c"]) == "a b; $c\n"
    with pytest.raises(TypeError, match="list of words"):
        run_in_child(show, under="env WHO=me")


def test_a_generator_is_refused_since_it_would_not_run():
    def lazy():
        yield

    with pytest.raises(TypeError, match="would not run"):
        run_in_child(lazy)


def test_a_timeout_ends_the_python_as_well_as_the_tool(tmp_path):
    def linger(path):
        import os
        import time

        path.write_text(str(os.getpid()))
        print("so far")
        time.sleep(60)

    with pytest.raises(TimeoutError, match="so far"):
        run_in_child(linger, 2, args=[tmp_path / "pid"], under=["sh", "-c", '"$@"; true', "sh"])
    pid = int((tmp_path / "pid").read_text())
    if psutil.pid_exists(pid):
        _, alive = psutil.wait_procs([psutil.Process(pid)], 1)
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert pid not in [each.pid for each in psutil.Process().children(recursive=True)]


EVERYONE, ROOTLESS = "  0  0  4294967295\n", "  0  1000  1\n  1  100000  65536\n"


@pytest.mark.parametrize(
    ("admin_only", "powers", "users", "allowed"),
    [
        (0, "0000000000000000", ROOTLESS, True),
        (1, "0000000000000000", EVERYONE, False),
        (1, "00000000a80425fb", EVERYONE, False),  # Root, in a default container.
        (1, "00000000a82425fb", EVERYONE, True),
        (1, "00000000a82425fb", ROOTLESS, False),
    ],
)
def test_counters_need_permission(admin_only, powers, users, allowed, tmp_path, monkeypatch):
    texts = {
        "DRIVER_SETTINGS": f"RmProfilingAdminOnly: {admin_only}",
        "STATUS": f"CapEff:\t{powers}",
        "USER_MAP": users,
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
        monkeypatch.setattr(profilers, name, tmp_path / name)
    monkeypatch.setattr("shutil.which", lambda name: name)
    assert profilers.can_read_counters() == allowed
