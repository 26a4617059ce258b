"""Holds the KV cache, streaming from a file, and the tracker against their targets."""

from collections import defaultdict
from typing import Any

from cudamem.bench import decoding, from_file, tracking
from cudamem.bench.verdicts import Report, Verdict, device_use, verdict
from cudamem.units import format_seconds


def _cache(seconds: dict[str, float], facts: dict[str, int] | None) -> list[Verdict]:
    what, target = "the mapped KV cache", "within 10% of the preallocated one"
    if not facts:
        return [verdict(what, target, "not supported", None)]
    ratio = seconds[decoding.MAPPED] / seconds[decoding.PREALLOCATED]
    waste, granule = facts["waste_bytes"], facts["granule_bytes"]
    return [
        verdict(what, target, f"{ratio:.1%} of its time", ratio <= 1.10),
        verdict(
            "its waste in one buffer",
            f"under a granule, {granule // 1024:,} KiB",
            f"at most {waste // 1024:,} KiB",
            waste < granule,
        ),
    ]


def _streaming(rows: list[dict[str, Any]], uses: list[dict[str, int]] | None) -> list[Verdict]:
    target = "within 15% of its slowest stage"
    if not uses:
        return [verdict("streaming a file", target, "no room for the file", None)]
    tasks: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        if row["case"] == "streaming":
            tasks[row["operation"]][row["contender"]] = row["seconds"]
    verdicts = []
    for task, seconds in tasks.items():
        ratio = seconds.pop(from_file.STREAMED) / max(seconds.values())
        verdicts.append(verdict(task, target, f"{ratio:.1%} of its time", ratio <= 1.15))
    flat = "the same at ten times the input"
    return [*verdicts, verdict("its device memory", flat, *device_use(uses))]


def _tracker(seconds: dict[str, float], peaks: dict[str, int]) -> list[Verdict]:
    ours, theirs = peaks["tracker_bytes"], peaks["pool_bytes"]
    added = seconds[tracking.TRACKED] - seconds[tracking.PLAIN]
    return [
        verdict("Tracker's peak", "the pool's own", f"{ours:,} B; {theirs:,} B", ours == theirs),
        verdict(
            "Tracker's cost", "under 10 µs an allocation", format_seconds(added), added < 10e-6
        ),
    ]


def judge_work(report: Report) -> list[Verdict]:
    if "at_work" not in report:
        return []
    found = report["at_work"]
    seconds = {row["contender"]: row["seconds"] for row in found["timings"]}
    return [
        *_cache(seconds, found["cache"]),
        *_streaming(found["timings"], found["streaming_memory"]),
        *_tracker(seconds, found["peaks"]),
    ]
