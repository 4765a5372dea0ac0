"""How episodes ended, and their averages."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    task_return: float
    length: int
    success: bool | None  # None: a time limit ended it, and the env gave no verdict


def outcome_of(task_return: float, length: int, last_info: Mapping[str, Any]) -> Outcome:
    verdict = last_info.get("is_success")
    return Outcome(float(task_return), length, None if verdict is None else bool(verdict))


def summarise(
    outcomes: Sequence[Outcome], has_success: bool | None, return_range: Sequence[float] | None = None
) -> dict[str, float | None]:
    """Means over episodes. With `has_success` None, there is a success rate if any episode has a verdict."""
    if has_success is None:
        has_success = any(outcome.success is not None for outcome in outcomes)
    task_return = fmean(outcome.task_return for outcome in outcomes) if outcomes else None
    normalised = {}
    if return_range:
        low, high = return_range
        normalised["normalised_return"] = None if task_return is None else (task_return - low) / (high - low)
    return {
        "task_return": task_return,
        **normalised,
        "success_rate": fmean(bool(outcome.success) for outcome in outcomes) if outcomes and has_success else None,
        "episode_length": fmean(outcome.length for outcome in outcomes) if outcomes else None,
    }
