"""A checkpoint is one safetensors file: tensors under our own names, the run's counters, and a checksum."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from helm_rllib.errors import UserError
from helm_rllib.storage.files import write_atomically, writing

FORMAT_VERSION = 2

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Checkpoint:
    groups: Mapping[str, Arrays]  # policy, bonus, optimiser, statistics
    progress: dict[str, Any]  # env_steps, seconds, learner_updates, ...
    format_version: int = FORMAT_VERSION

    def group(self, name: str) -> Arrays:
        return self.groups.get(name, {})


def _checksum(arrays: Arrays, progress: str) -> str:
    digest = hashlib.sha256(progress.encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def list_checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob(f"step_{'[0-9]' * 13}.safetensors"))


def steps_of(path: Path) -> int:
    return int(path.stem.removeprefix("step_"))


def save_checkpoint(folder: Path, checkpoint: Checkpoint, keep: int) -> None:
    """Older checkpoints go only after the new one is whole."""
    arrays = {
        f"{group}/{name}": np.require(array, requirements="C")
        for group, members in checkpoint.groups.items()
        for name, array in members.items()
    }
    progress = json.dumps(checkpoint.progress)
    metadata = {"format_version": str(FORMAT_VERSION), "progress": progress, "sha256": _checksum(arrays, progress)}
    content = safetensors.numpy.save(arrays, metadata)
    with writing(folder):
        folder.mkdir(exist_ok=True)
        write_atomically(folder / f"step_{checkpoint.progress['env_steps']:013d}.safetensors", content)
        for old in list_checkpoints(folder)[:-keep]:
            old.unlink()


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        if _checksum(arrays, metadata.get("progress", "")) != metadata.get("sha256"):
            raise ValueError("its checksum is wrong")
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise UserError(f"the checkpoint {path} is truncated or damaged ({error})") from None
    groups: dict[str, Arrays] = {}
    for name, array in arrays.items():
        group, _, member = name.partition("/")
        groups.setdefault(group, {})[member] = array
    return Checkpoint(groups, json.loads(metadata["progress"]), int(metadata.get("format_version", 1)))


def newest_checkpoint(folder: Path) -> Checkpoint:
    """The newest checkpoint. If it is damaged that is an error, since an older one would give other numbers."""
    paths = list_checkpoints(folder)
    if not paths:
        raise UserError(f"{folder.parent} has no checkpoint; wait for the first, or restore them if they were moved")
    try:
        return load_checkpoint(paths[-1])
    except UserError as error:
        fix = f"; delete it to use {paths[-2].name}, or run `helm-rllib resume`" if len(paths) > 1 else ""
        raise UserError(f"{error}{fix}") from None


def newest_whole_checkpoint(folder: Path) -> Checkpoint | None:
    """For resuming: damaged checkpoints newer than a whole one are reported and set aside."""
    damaged: dict[Path, UserError] = {}
    for path in reversed(list_checkpoints(folder)):
        try:
            checkpoint = load_checkpoint(path)
        except UserError as error:
            damaged[path] = error
            continue
        for bad, cause in damaged.items():
            logging.getLogger("helm_rllib").warning("%s; going on from %s", cause, path.name)
            bad.replace(bad.with_suffix(".damaged"))
        return checkpoint
    if damaged:
        raise UserError(f"{next(iter(damaged.values()))}, and no earlier one is whole; train again into a new folder")
    return None
