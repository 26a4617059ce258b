"""Holds the owners of memory against their targets."""

from typing import Any

from cudamem.bench import owners
from cudamem.bench.transfers import LINK
from cudamem.bench.verdicts import Report, Verdict, verdict
from cudamem.units import MiB, format_bytes

# Python's own heap moves by this much. A leak of one test array a round would be 250 MiB.
_HOST_NOISE = 8 * MiB


def _growth(seconds: dict[str, float], facts: dict[str, Any]) -> list[Verdict]:
    ours = seconds[owners.APPEND]
    gains = {owners.CONCATENATE: 50, owners.REALLOCATE: 10}
    slowing = seconds[owners.APPEND_AND_MAP] / seconds[owners.APPEND_TO_SMALL]
    return [
        *(
            verdict(
                owners.APPEND,
                f"{least}× {rival}",
                f"{seconds[rival] / ours:.1f}×",
                seconds[rival] / ours >= least,
            )
            for rival, least in gains.items()
        ),
        verdict(
            owners.APPEND,
            "at most 25% slower than on a short array",
            f"{slowing:.0%} of that time",
            slowing <= 1.25,
        ),
        verdict(
            "GrowableArray's address",
            "never changes",
            "the same" if facts["same_address"] else "changed",
            facts["same_address"],
        ),
        verdict(
            "GrowableArray's spare memory",
            "at most 64 MiB or an eighth",
            f"at most {facts['spare']:.0%} of that",
            facts["spare"] <= 1,
        ),
    ]


def _leak(name: str, found: dict[str, int]) -> Verdict:
    device, host = (max(0, found[key]) for key in ("device_bytes", "host_bytes"))
    return verdict(
        name,
        f"no leak in {found['rounds']:,} rounds",
        f"{found['survivors']} left; {format_bytes(device)} device, {format_bytes(host)} host",
        found["survivors"] == 0 and device == 0 and host <= _HOST_NOISE,
    )


def judge_owners(report: Report) -> list[Verdict]:
    if "owners" not in report:
        return []
    found = report["owners"]
    seconds = {row["contender"]: row["seconds"] for row in found["timings"]}
    verdicts = [verdict(owners.APPEND, "grows in place", "not supported", None)]
    if found["growth"]:
        verdicts = _growth(seconds, found["growth"])
    share = seconds[LINK] / seconds[owners.PREFETCH] if owners.PREFETCH in seconds else None
    measured, met = (f"{share:.1%}", share >= 0.85) if share else ("not supported", None)
    verdicts.append(verdict(owners.PREFETCH, "85% of the link", measured, met))
    return verdicts + [_leak(name, each) for name, each in found["leaks"].items()]
