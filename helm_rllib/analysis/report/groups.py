"""Runs that differ only in their seed, and the shortest names that tell such groups apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from helm_rllib.analysis.report.runs import Run, distinct
from helm_rllib.config.overrides import flatten
from helm_rllib.config.schema import MODEL_KEYS
from helm_rllib.config.values import canonical
from helm_rllib.tables import cell

_Item = TypeVar("_Item")
NO_PART_OF_IT = {"seed", "checkpoints", "logging", "evaluation"}
# What a result is a result of. Any other setting may be tuned for each task.
_IDENTITY = ("memory.method", "exploration.method", "algorithm.name", *(".".join(key) for key in MODEL_KEYS))
_EDITED = "edited_in_training"
_LACKING = ["lacking"]


@dataclass(eq=False)
class Group:
    settings: dict[str, Any]  # by dotted key
    runs: list[Run] = field(default_factory=list)
    task: str = ""
    label: str = ""

    @property
    def counted(self) -> list[Run]:
        return sorted((run for run in self.runs if not run.problem), key=lambda run: run.seed or 0)

    @property
    def env(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key.startswith("env.")}

    def get(self, key: str) -> Any:
        return self.settings.get(key, _LACKING)


def split(items: Iterable[_Item], by: Callable[[_Item], Any]) -> list[list[_Item]]:
    parts = defaultdict(list)
    for item in items:
        parts[canonical(by(item))].append(item)
    return list(parts.values())


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """Of the finished runs that share a group and a seed, the first counts, and the others are marked."""
    groups: dict[str, Group] = {}
    revisions: dict[str, dict[str, str | None]] = {}  # the first that each set of settings has
    for run in sorted(runs, key=lambda run: not run.revisions):
        if run.experiment:
            settings = flatten(run.experiment.model_dump(exclude=NO_PART_OF_IT))
            usual = revisions.setdefault(canonical(settings), run.revisions)
            settings[_EDITED] = ", ".join(run.edited) or "nothing"
            settings["revisions"] = run.revisions or usual  # a run may have failed before its models loaded
            groups.setdefault(canonical(settings), Group(settings)).runs.append(run)
    for group in groups.values():
        for first, *others in split(group.counted, lambda run: run.seed):
            for run in others:
                is_same = np.array_equal(first.columns["task_return"], run.columns["task_return"], equal_nan=True)
                run.problem = f"a duplicate of {first.name}, with {'the same' if is_same else 'OTHER'} results"
    every = list(groups.values())
    for same_id in split(every, lambda group: group.get("env.id")):
        keys = differing_keys(same_id, list(same_id[0].env))
        for group in same_id:
            group.task = ", ".join([cell(group.get("env.id")), *(_setting(group, key) for key in keys)])
    _label(every, [])
    for group in every:
        if group.get(_EDITED) != "nothing" and _EDITED not in group.label:
            group.label += f", {_setting(group, _EDITED)}"
    return every


def differing_keys(groups: Sequence[Group], keys: Iterable[str] | None = None) -> list[str]:
    """Those on which the groups that have the key disagree."""
    if keys is None:
        keys = dict.fromkeys([*_IDENTITY, *(key for group in groups for key in group.settings)])
    return [key for key in keys if distinct(group.settings[key] for group in groups if key in group.settings) > 1]


def _setting(group: Group, key: str) -> str:
    return f"{key.removesuffix('.method').removesuffix('.name')}={cell(group.get(key))}"


def _label(groups: Sequence[Group], path: list[str]) -> None:
    """Split on the first key that differs, and go on in each part. So a method's defaults stay out of its name."""
    keys = differing_keys(groups, _IDENTITY) or [
        key for task in split(groups, lambda group: group.task) if len(task) > 1 for key in differing_keys(task)[:1]
    ]
    if not keys:
        for group in groups:
            group.label = ", ".join(path or (_setting(group, key) for key in _IDENTITY[:2]))
        return
    for part in split(groups, lambda group: group.get(keys[0])):
        _label(part, [*path, *[_setting(part[0], keys[0])] * (keys[0] in part[0].settings)])
