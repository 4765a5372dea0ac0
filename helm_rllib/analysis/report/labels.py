"""`report --label NAME=TEXT`: the user's own names for groups and tasks."""

import os
from collections.abc import Sequence
from pathlib import Path

from helm_rllib.analysis.report.groups import Group, split
from helm_rllib.errors import UserError
from helm_rllib.tables import cell


def relabel(groups: Sequence[Group], labels: Sequence[str]) -> None:
    """NAME is a task, a group, a part of a group's name or that part's value, or a folder that holds a group."""
    parts = {group: group.label.split(", ") for group in groups}
    whole: dict[Group, str] = {}
    tasks: dict[Group, str] = {}
    known = list(dict.fromkeys(name for group in groups for name in (group.label, group.task)))
    for label in labels:
        # Both sides may hold an equals sign. The longest NAME that names something is meant.
        for place in reversed([place for place, sign in enumerate(label) if sign == "="]):
            name, text = label[:place].strip(), cell(label[place + 1 :].strip())
            of_task = {group: text for group in groups if name == group.task}
            of_group = {group: text for group in groups if name == group.label or _lies_in(group, name)}
            of_part = [
                (group, number)
                for group in groups
                for number, part in enumerate(group.label.split(", "))
                if name in (part, part.partition("=")[2])
            ]
            if name and text and (of_task or of_group or of_part):
                tasks |= of_task
                whole |= of_group
                for group, number in of_part:
                    parts[group][number] = text
                break
        else:
            raise UserError(f"--label {label!r} is not NAME=TEXT with a known NAME; the names are: {'; '.join(known)}")
    count = len(split(groups, lambda group: group.task))
    for group in groups:
        group.task = tasks.get(group, group.task)
        group.label = whole.get(group, ", ".join(parts[group]))
    is_distinct = len(split(groups, lambda group: [group.task, group.label])) == len(groups)
    if labels and not (is_distinct and len(split(groups, lambda group: group.task)) == count):
        raise UserError("--label gives one name to two tasks, or to two groups of a task; give each its own")


def _lies_in(group: Group, folder: str) -> bool:
    if not os.path.isdir(top := os.path.realpath(os.path.expanduser(folder))):
        return False
    return any(Path(os.path.realpath(run.name)).is_relative_to(top) for run in group.runs)
