"""`sweep.json`: all that is needed to go on with a sweep, whatever has become of its file."""

import contextlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from helm_rllib.config.grids import SweepOptions, Trial
from helm_rllib.config.loading import with_moved_folders
from helm_rllib.config.modules import moved_module_folder
from helm_rllib.config.validation import validate_experiment
from helm_rllib.config.values import canonical
from helm_rllib.config.yaml_reader import read_text, to_yaml
from helm_rllib.errors import UserError
from helm_rllib.storage.checkpoints import FORMAT_VERSION
from helm_rllib.storage.run_folder import DONE, Row, locked, parse_record, parse_rows
from helm_rllib.sweeps.store import Store

MANIFEST = "sweep.json"


@dataclass
class Manifest:
    trials: list[Trial]
    options: SweepOptions
    revisions: dict[str, str | None] = field(default_factory=dict)  # by model, so that all trials get the same weights
    module_folders: dict[str, str | None] = field(default_factory=dict)  # by env id, wrapper or plug-in
    stopped: list[str] = field(default_factory=list)  # by early stopping

    def save(self, store: Store) -> None:
        trials = list(map(_as_json, self.trials))
        content = {
            "format_version": FORMAT_VERSION,
            **vars(self),
            "options": self.options.model_dump(),
            "trials": trials,
        }
        store.write(MANIFEST, json.dumps(content, indent=1).encode())

    @staticmethod
    def load(store: Store) -> "Manifest":
        if (content := store.read(MANIFEST)) is None:
            raise UserError(f"{store} is not a sweep, since it has no {MANIFEST}; give the --out of a sweep")
        data = parse_record(content, where := f"{MANIFEST} in {store}")
        trials = [_from_json(each, where) for each in data["trials"]]
        top = store.folder or Path()
        trials = [replace(trial, experiment=with_moved_folders(trial.experiment, top)) for trial in trials]
        folders = {name: moved_module_folder(top, name, folder) for name, folder in data["module_folders"].items()}
        return Manifest(trials, SweepOptions(**data["options"]), data["revisions"], folders, data["stopped"])


def _as_json(trial: Trial) -> dict[str, Any]:
    """JSON has no tuples, and no keys but text. An `env` section that needs them is kept as YAML too."""
    experiment = trial.experiment.model_dump()
    is_whole = canonical(json.loads(json.dumps(env := experiment["env"]))) == canonical(env)
    return {**vars(trial), "experiment": experiment, **({} if is_whole else {"env_yaml": to_yaml(env)})}


def _from_json(data: dict[str, Any], where: str) -> Trial:
    env = {"env": read_text(data["env_yaml"], where).data} if "env_yaml" in data else {}
    experiment = validate_experiment(data["experiment"] | env, lambda _: where, imports=False)
    return Trial(data["name"], data["settings"], experiment)


def trial_record(store: Store, trial: str) -> dict[str, Any]:
    """The trial's `run.json`; empty if it has not begun."""
    content = store.read(f"{trial}/run.json")
    return {} if content is None else parse_record(content, f"{trial}/run.json in {store}")


def trial_rows(store: Store, trial: str) -> list[Row]:
    return parse_rows(store.read(f"{trial}/metrics.jsonl") or b"", f"{trial}/metrics.jsonl in {store}")


def set_status(store: Store, trial: str, status: str, error: str | None = None) -> None:
    """For a trial that could not say so itself. One that never began, is done, or has a writer is left as it is."""
    if not trial_record(store, trial):
        return
    lock = locked(store.folder / trial, wait_seconds=5) if store.folder else contextlib.nullcontext()
    with contextlib.suppress(UserError), lock:
        if (record := trial_record(store, trial))["status"] not in (*DONE, status):
            store.write(f"{trial}/run.json", json.dumps(record | {"status": status, "error": error}, indent=2).encode())
