"""The benchmark's results as a Markdown table."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

_HEAD = (
    "Work",
    "Target",
    "Result",
    "Met",
    "Over 500k",
    "Steps/s",
    "Baseline's",
    "Cold",
    "Start-up, s",
    "Peak GB",
    "Baseline's",
)
_COLUMNS = {
    "whole_run_ratio": "g",
    "steps_per_second": ".0f",
    "baseline_steps_per_second": ".4g",
    "cold_steps_per_second": ".0f",
    "start_seconds": ".0f",
    "gigabytes": ".1f",
    "baseline_gigabytes": ".1f",
}


def _duration(seconds: float) -> str:
    return "never" if seconds == math.inf else f"{seconds:.3g} s"


def _verdict(row: Mapping[str, Any]) -> tuple[str, str, str, bool]:
    """The work, its target, its result, and whether that meets the target."""
    if "target_seconds" in row:
        times = sorted(run["seconds"] or math.inf for run in row["runs"])
        median = statistics.median(times)
        result = f"{_duration(median)} ({_duration(times[0])} to {_duration(times[-1])})"
        return row["work"], f"{row['target_seconds']} s", result, median <= row["target_seconds"]
    digits = ".1f" if row["target"] > 1 else ".2f"
    target, result, is_met = f"{row['target']}x", f"{row['ratio']:{digits}}x", row["ratio"] >= row["target"]
    if "quartiles" in row:
        result += f" ({' to '.join(format(each, digits) for each in row['quartiles'])})"
    if "memory_ratio" in row:
        target, result = f"{target}, {row['memory_target']} of the memory", f"{result}, {row['memory_ratio']:.2f}"
        is_met &= row["memory_ratio"] <= row["memory_target"]
    return row["work"], target, result, is_met


def table_of(results: Mapping[str, Any]) -> str:
    lines = [list(_HEAD), ["---"] * len(_HEAD)]
    for row in (row for part in results.values() for row in part["rows"]):
        *words, is_met = _verdict(row)
        figures = (format(float(f"{row[name]:.3g}"), form) if name in row else "" for name, form in _COLUMNS.items())
        lines.append([*words, "yes" if is_met else "**no**", *figures])
    machines = [part["hardware"] for part in results.values()]
    rates = [machine["float32_gflops"] for machine in machines]
    names = {"{threads} cores of {processor} ({instructions}), torch {torch}".format(**each) for each in machines}
    footer = f"On {'; '.join(sorted(names))}. Large float32 products: {min(rates)} to {max(rates)} GFLOPS."
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + f"\n\n{footer}"
