"""How episodes ended, and their averages."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    task_return: float
    length: int
    success: bool | None  # None: a time limit ended it, and the env gave no verdict
    coverage: float | None = None
    objects_held: float | None = None
    objects_looked_at: float | None = None


COUNTS = Outcome._fields[3:]
METRICS = ("task_return", "normalised_return", "success_rate", *COUNTS)
WINDOW_EPISODES = 100  # that a row of training's metrics averages


def last_words(last_info: Mapping[str, Any]) -> dict[str, Any]:
    """What an outcome needs of an episode's last `info`."""
    counts = {name: last_info[name] for name in COUNTS if isinstance(last_info.get(name), Real)}
    verdict = {} if last_info.get("is_success") is None else {"is_success": bool(last_info["is_success"])}
    return verdict | {name: float(count) for name, count in counts.items() if math.isfinite(count)}


def outcome_of(task_return: float, length: int, last_info: Mapping[str, Any]) -> Outcome:
    words = last_words(last_info)
    return Outcome(float(task_return), length, words.pop("is_success", None), **words)


def summarise(
    outcomes: Sequence[Outcome], has_success: bool | None, return_range: Sequence[float] | None = None
) -> dict[str, float | None]:
    """Means over episodes. With `has_success` None, there is a success rate if any episode has a verdict."""
    if has_success is None:
        has_success = any(outcome.success is not None for outcome in outcomes)
    task_return = fmean(outcome.task_return for outcome in outcomes) if outcomes else None
    counts = {name: [count for each in outcomes if (count := getattr(each, name)) is not None] for name in COUNTS}
    normalised = {}
    if return_range:
        low, high = return_range
        normalised["normalised_return"] = None if task_return is None else (task_return - low) / (high - low)
    return {
        "task_return": task_return,
        **normalised,
        "success_rate": fmean(bool(outcome.success) for outcome in outcomes) if outcomes and has_success else None,
        "episode_length": fmean(outcome.length for outcome in outcomes) if outcomes else None,
        **{name: fmean(values) for name, values in counts.items() if values},
    }
