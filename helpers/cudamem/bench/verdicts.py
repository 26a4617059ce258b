"""What the report says about one target."""

from typing import Any

Report = dict[str, Any]
Verdict = dict[str, Any]


def verdict(what: str, target: str, measured: str, met: bool | None) -> Verdict:
    """`met` is None for a target that this run could not test."""
    return {"what": what, "target": target, "measured": measured, "met": met}
