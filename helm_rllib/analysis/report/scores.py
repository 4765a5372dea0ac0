"""A run's score, its learning curve, and when it reached a threshold."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from helm_rllib.analysis.report.runs import Run
from helm_rllib.config.metric_names import count_name
from helm_rllib.config.values import match_name
from helm_rllib.envs.outcomes import WINDOW_EPISODES
from helm_rllib.errors import UserError, suggestion

_PREFERRED = ("normalised_return", "success_rate", "coverage", "task_return")
_NO_SCORES = ("episodes", "env_steps", "seed", "video_frames")


def evaluated_keys(run: Run) -> list[str]:
    return [
        key for key, value in (run.evaluation or {}).items() if key not in _NO_SCORES and type(value) in (int, float)
    ]


def logged_keys(runs: Sequence[Run]) -> list[str]:
    """Those that have a value in some run."""
    trained = (name for run in runs for name, values in run.columns.items() if np.isfinite(values).any())
    return list(dict.fromkeys([*trained, *(key for run in runs for key in evaluated_keys(run))]))


def spelt(metric: str, runs: Sequence[Run]) -> str:
    """As the runs have it, if they do."""
    keys = logged_keys(runs)
    for each in (metric, metric.replace("/", "."), f"info.{metric}"):
        if each in keys:
            return each
    with contextlib.suppress(ValueError):
        return match_name(metric, (*keys, *_PREFERRED))
    return metric


def _has_no_success(run: Run, is_evaluated: bool) -> bool:
    """By its settings, or since it has paid before an episode's end."""
    if run.experiment and run.experiment.env.has_success is False:
        return True
    return (run.evaluation or {}).get("has_success") is False if is_evaluated else run.last("has_success") == 0


@dataclass(frozen=True)
class Scoring:
    """The same for all runs of a task."""

    metric: str
    is_evaluated: bool
    threshold: float | None  # None if the task has no success rate

    @staticmethod
    def choose(task: str, runs: Sequence[Run], metric: str | None, threshold: float, evaluated: bool) -> "Scoring":
        keys = [key for run in runs for key in evaluated_keys(run)] if evaluated else []
        keys = keys or logged_keys(runs)
        if any(_has_no_success(run, evaluated) for run in runs):
            keys = [key for key in keys if key != "success_rate"]
        there = [name for name in _PREFERRED if name in keys]
        if metric and there and metric not in keys:
            advice = f"give --metric {' or '.join(there)}" if metric in _PREFERRED else suggestion(metric, keys)
            raise UserError(f"the runs of {task} have no {metric}; {advice}")
        return Scoring(
            metric or next(iter(there), "task_return"), evaluated, threshold if "success_rate" in there else None
        )

    def curve(self, columns: Mapping[str, np.ndarray], metric: str | None = None) -> np.ndarray:
        """A run whose episodes have all timed out logs no success rate. Beside runs that have one, it is 0."""
        metric = metric or self.metric
        values = columns.get(metric, np.full(len(columns["env_steps"]), np.nan))
        if metric == "success_rate":
            return np.where(np.isnan(values) & ~np.isnan(columns["task_return"]), 0.0, values)
        return values

    def score(self, run: Run) -> float | None:
        if self.is_evaluated:
            assert run.evaluation
            score = run.evaluation.get(self.metric)
            return 0.0 if score is None and self.metric == "success_rate" else score
        last = self.curve(run.columns)[-1:]
        return float(last[0]) if np.isfinite(last).any() else None

    def episodes_with_a_value(self, run: Run) -> float | None:
        """None if all that the score is over had one."""
        name = count_name(self.metric)
        return (run.evaluation or {}).get(name) if self.is_evaluated else run.last(name)

    def is_guessed(self, run: Run) -> bool:
        said = (run.evaluation or {}).get("success_is_guessed") if self.is_evaluated else run.last("success_is_guessed")
        return bool(said) and self.threshold is not None

    def steps_to_threshold(self, run: Run) -> int | None:
        """The first episodes to end are the short ones, so a row counts only once its window is full."""
        if self.threshold is None:
            return None
        success = self.curve(run.columns, "success_rate")
        reached = (success >= self.threshold) & ~(run.columns["episodes"] < WINDOW_EPISODES)
        return int(run.columns["env_steps"][reached.argmax()]) if reached.any() else None


def median_steps(steps: Sequence[int | None]) -> int | None:
    """A run that never got there counts as the slowest. Leaving it out would flatter the group."""
    median = np.median([np.inf if each is None else each for each in steps])
    return round(median) if np.isfinite(median) else None
