"""Tune's ASHA, with a memory that outlasts the driver."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from helm_rllib.config.grids import SweepOptions
from helm_rllib.storage.run_folder import Row


class ResumableASHA(ASHAScheduler):
    """Trials go by their folder's name, so that the rows of an earlier attempt can fill the rungs again."""

    def __init__(self, options: SweepOptions, budgets: Mapping[str, int], earlier: Mapping[str, Sequence[Row]]) -> None:
        longest, stopping = max(budgets.values()), options.early_stopping
        grace = stopping.grace_steps or max(1, longest // 4)
        super().__init__("env_steps", options.metric, "max", longest, grace, stopping.reduction_factor)
        self._budgets = budgets
        self._judged_by = options.metric
        for name in budgets:
            super().on_trial_add(None, SimpleNamespace(trial_id=name))
            for row in earlier.get(name, ()):
                self._judge(name, row)

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        """All were added at the start."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self._judge(trial.config["trial"], result)

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        """Its results stay on the rungs."""

    def on_trial_remove(self, tune_controller: Any, trial: Any) -> None:
        """Likewise."""

    def _judge(self, name: str, row: Row) -> str:
        """A trial that has no score yet, or has reached its end, is never stopped."""
        if row.get(self._judged_by) is None or row["env_steps"] >= self._budgets[name]:
            return str(self.CONTINUE)
        return str(super().on_trial_result(None, SimpleNamespace(trial_id=name), row))
