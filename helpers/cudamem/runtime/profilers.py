"""Whether this process may read the GPU's performance counters."""

import re
import shutil
from pathlib import Path

DRIVER_SETTINGS = Path("/proc/driver/nvidia/params")
STATUS = Path("/proc/self/status")
USER_MAP = Path("/proc/self/uid_map")
_CAP_SYS_ADMIN, _CAP_PERFMON = 1 << 21, 1 << 38


def can_read_counters() -> bool:
    """Being root is not enough in a container. Where the driver does not say, ncu itself will."""
    if not shutil.which("ncu"):
        return False
    if not DRIVER_SETTINGS.exists() or "RmProfilingAdminOnly: 1" not in DRIVER_SETTINGS.read_text():
        return True
    # In a rootless container, the powers below do not reach the driver.
    if USER_MAP.exists() and USER_MAP.read_text().split() != ["0", "0", str(2**32 - 1)]:
        return False
    (powers,) = re.findall(r"CapEff:\s*(\w+)", STATUS.read_text())
    return bool(int(powers, 16) & (_CAP_SYS_ADMIN | _CAP_PERFMON))
