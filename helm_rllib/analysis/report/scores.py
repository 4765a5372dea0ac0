"""A run's score, its learning curve, and when it reached a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from helm_rllib.analysis.report.runs import Run
from helm_rllib.envs.outcomes import WINDOW_EPISODES
from helm_rllib.errors import UserError

_PREFERRED = ("normalised_return", "success_rate", "coverage", "task_return")


def has_metric(runs: Sequence[Run], metric: str) -> bool:
    return any(np.isfinite(run.columns[metric]).any() for run in runs)


@dataclass(frozen=True)
class Scoring:
    """The same for all runs of a task."""

    metric: str
    is_evaluated: bool
    threshold: float | None  # None if the task has no success rate

    @staticmethod
    def choose(task: str, runs: Sequence[Run], metric: str | None, threshold: float, evaluated: bool) -> "Scoring":
        there = [name for name in _PREFERRED if has_metric(runs, name)]
        if metric and there and not has_metric(runs, metric):
            raise UserError(f"the runs of {task} have no {metric}; give --metric {' or '.join(there)}")
        return Scoring(
            metric or next(iter(there), "task_return"), evaluated, threshold if "success_rate" in there else None
        )

    def curve(self, run: Run, metric: str | None = None) -> np.ndarray:
        """A run whose episodes have all timed out logs no success rate. Beside runs that have one, it is 0."""
        values = run.columns[metric := metric or self.metric]
        if metric == "success_rate":
            return np.where(np.isnan(values) & ~np.isnan(run.columns["task_return"]), 0.0, values)
        return values

    def score(self, run: Run) -> float | None:
        if self.is_evaluated:
            assert run.evaluation
            score = run.evaluation.get(self.metric)
            return 0.0 if score is None and self.metric == "success_rate" else score
        return None if np.isnan(last := self.curve(run)[-1]) else float(last)

    def steps_to_threshold(self, run: Run) -> int | None:
        """The first episodes to end are the short ones, so a row counts only once its window is full."""
        if self.threshold is None:
            return None
        reached = (self.curve(run, "success_rate") >= self.threshold) & ~(run.columns["episodes"] < WINDOW_EPISODES)
        return int(run.columns["env_steps"][reached.argmax()]) if reached.any() else None


def median_steps(steps: Sequence[int | None]) -> int | None:
    """A run that never got there counts as the slowest. Leaving it out would flatter the group."""
    median = np.median([np.inf if each is None else each for each in steps])
    return round(median) if np.isfinite(median) else None
