"""What a run's numbers were made from, so that an edit or a replaced file is noticed."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from helm_rllib.config.overrides import flatten
from helm_rllib.config.schema import MODEL_KEYS, Experiment, without_prefixes
from helm_rllib.config.values import canonical

Changes = dict[str, list[str | None]]  # by dotted key: the old value and the new, as text

_MAY_CHANGE = {"resources", "checkpoints", "logging", "evaluation"}
_FOLDERS = {*(".".join(key) for key in MODEL_KEYS), "exploration.source_run"}
_OF_ACTING = ("env.", "policy.", "memory.", "precision.")
# They change what is logged, and not what is learned.
ONLY_LOGGED = ("env.has_success", "env.return_range", "env.metrics", "env.success_key")


def settings_of(experiment: Experiment) -> dict[str, str]:
    """Those that shape its numbers. A folder goes by its last name, since a project may move."""
    texts = {}
    for key, value in flatten(experiment.model_dump(exclude=_MAY_CHANGE)).items():
        is_folder = key in _FOLDERS and os.path.isabs(without_prefixes(str(value)))
        texts[key] = canonical(f"{value.partition('/')[0]}.../{Path(value).name}" if is_folder else value)
    return texts


def changes(before: Mapping[str, str], now: Mapping[str, str]) -> Changes:
    """A longer budget is none. Nor is a key that only one side has: a method has changed, or a release has added it."""
    changed: Changes = {key: [before[key], now[key]] for key in now if key in before and before[key] != now[key]}
    if "env_steps" in changed and int(now["env_steps"]) > int(before["env_steps"]):
        del changed["env_steps"]
    return changed


def made_from(experiment: Experiment, checkpoint: Path) -> dict[str, Any]:
    """For an evaluation."""
    acting = {key: text for key, text in settings_of(experiment).items() if key.startswith(_OF_ACTING)}
    return {"checkpoint_sha256": _file_hash(checkpoint), "settings": acting}


def is_current(evaluation: Mapping[str, Any], settings: Mapping[str, str], checkpoint: Path | None) -> bool:
    """A run may have been copied without its checkpoints. Format 1 recorded nothing to compare."""
    if "made_from" not in evaluation:
        return True
    origin = evaluation["made_from"]
    is_of_its_seed = str(evaluation["seed"]) == settings["seed"] and not evaluation["greedy"]
    if not is_of_its_seed or changes(origin["settings"], settings):
        return False
    return checkpoint is None or origin["checkpoint_sha256"] == _file_hash(checkpoint)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
