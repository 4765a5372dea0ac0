"""Tune's ASHA, with a memory that outlasts the driver."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from helm_rllib.config.grids import SweepOptions, Trial
from helm_rllib.storage.run_folder import Row


class ResumableASHA(FIFOScheduler):
    """Each task has rungs of its own. Trials go by name, so that the rows of an earlier attempt can fill them again."""

    def __init__(self, options: SweepOptions, trials: Sequence[Trial], earlier: Mapping[str, Sequence[Row]]) -> None:
        super().__init__()
        self._budgets = {trial.name: trial.experiment.env_steps for trial in trials}
        self._judged_by = options.metric
        longest, stopping = max(self._budgets.values()), options.early_stopping
        walk = max(trial.experiment.grounding_steps for trial in trials)
        grace = stopping.grace_steps or walk + max(1, (longest - walk) // 4)
        by_task: dict[str, ASHAScheduler] = defaultdict(
            lambda: ASHAScheduler("env_steps", options.metric, "max", longest, grace, stopping.reduction_factor)
        )
        self._judges = {trial.name: by_task[trial.task] for trial in trials}
        for name, judge in self._judges.items():
            judge.on_trial_add(None, SimpleNamespace(trial_id=name))
            for row in earlier.get(name, ()):
                self._judge(name, row)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self._judge(trial.config["trial"], result)

    def _judge(self, name: str, row: Row) -> str:
        """A trial that has no score yet, or has reached its end, is never stopped."""
        if row.get(self._judged_by) is None or row["env_steps"] >= self._budgets[name]:
            return str(self.CONTINUE)
        return str(self._judges[name].on_trial_result(None, SimpleNamespace(trial_id=name), row))
