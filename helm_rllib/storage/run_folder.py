"""The run folder; `docs/run-folder.md` describes its format."""

import contextlib
import json
import math
import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from helm_rllib.config.loading import experiment_yaml, saved_experiment
from helm_rllib.config.metric_names import METRICS
from helm_rllib.config.modules import look_in, moved_module_folder
from helm_rllib.config.schema import Experiment
from helm_rllib.errors import UserError
from helm_rllib.serving.protocol import PIXELS, VECTOR
from helm_rllib.storage.checkpoints import (
    FORMAT_VERSION,
    Checkpoint,
    list_checkpoints,
    load_checkpoint,
    newest_checkpoint,
    newest_whole_checkpoint,
    steps_of,
)
from helm_rllib.storage.files import AGAIN, PARTIAL_SUFFIX, lasting_path, write_atomically, writing
from helm_rllib.storage.migrations import upgraded_checkpoint
from helm_rllib.storage.provenance import settings_of

LOCK_FILE = ".lock"
DONE = ("finished", "stopped")  # the statuses that `resume` leaves alone
POOR_AGREEMENT = 0.8  # a student's rank correlation with its teacher; an untrained CNN reaches about 0.7
PACKAGES = ("helm-rllib", "ray", "torch", "transformers", "open_clip_torch", "gymnasium", "minigrid", "numpy")

Row = dict[str, Any]


def package_versions(env_module: str | None = None) -> dict[str, str | None]:
    """Also of the package that holds the env's top module, if one does."""
    versions: dict[str, str | None] = {"python": platform.python_version()}
    is_known = env_module in (None, "helm_rllib", *PACKAGES)
    for package in (*PACKAGES, *([] if is_known else metadata.packages_distributions().get(str(env_module), []))):
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # a checkout that Ray uploaded is not installed
            versions[package] = None
    return versions


def require_unused(path: Path) -> None:
    """A start that was killed before it began may have left its lock and Ray's log."""
    if any(os.path.exists(path / marker) for marker in ("run.json", "sweep.json")):
        raise UserError(f"{path} already holds a run; choose another --out, or go on with `helm-rllib resume`")
    if os.path.exists(path) and (
        not path.is_dir() or {*os.listdir(path)} not in (set(), {LOCK_FILE}, {LOCK_FILE, "ray"})
    ):
        raise UserError(f"{path} exists and is not an empty folder; choose another --out")


@contextlib.contextmanager
def locked(path: Path, wait_seconds: float = 0.0) -> Iterator[None]:
    """Be the only writer of a folder. The system frees the lock when the process ends, however it ends."""
    lock = filelock.FileLock(path / LOCK_FILE, timeout=wait_seconds)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"another process is writing {path}; wait for it to end, or stop it") from None
    except OSError as error:
        raise UserError(f"cannot write in {path}: {error.strerror}; choose another folder") from None
    try:
        yield
    finally:
        lock.release()


def parse_record(content: bytes, where: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(content)
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{where} is damaged ({error!r}); restore it from a copy") from None
    if version > FORMAT_VERSION:
        raise UserError(f"{where} has format {version}, newer than this release's {FORMAT_VERSION}; upgrade")
    return record


def revisions_in(record: Mapping[str, Any]) -> dict[str, str | None]:
    """The revision of each model in a `run.json`. It also lists plain pixels or numbers, which are none."""
    models = record.get("models", {}).values()
    return {
        str(model["name"]): model["revision"] for model in models if model["name"] not in (PIXELS.name, VECTOR.name)
    }


def has_poor_student(record: Mapping[str, Any]) -> bool:
    """By any of the measurements in a `run.json`."""
    agreements = (each for by_title in record.get("students", {}).values() for each in by_title.values())
    return any(each and each["rank_correlation"] < POOR_AGREEMENT for each in agreements)


def parse_rows(content: bytes, where: str) -> list[Row]:
    """The rows of a `metrics.jsonl`. A last line without its newline was cut short, and is not a row."""
    try:
        return [json.loads(line) for line in content.split(b"\n")[:-1]]
    except ValueError as error:
        raise UserError(f"{where} is damaged ({error}); restore it from a copy") from None


def _read_rows(path: Path) -> list[Row]:
    return parse_rows(path.read_bytes() if path.exists() else b"", str(path))


def _append(path: Path, *rows: Row) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if re.match(r"\w{2,}:/", os.fspath(path)):
            raise UserError("a run must be a folder, not a URI; only a sweep mirrors to one, so copy its trial here")
        self.path = lasting_path(path)
        self.checkpoints = self.path / "checkpoints"
        self.replay = self.checkpoints / "replay.npz"
        self.ray = self.path / "ray"
        self._metrics, self._evaluation = self.path / "metrics.jsonl", self.path / "evaluation.json"
        self._evaluations = self.path / "evaluations.jsonl"
        self._episodes = self.path / "episodes.jsonl"

    def exists(self) -> bool:
        return os.path.isfile(self.path / "run.json")

    def create(self, experiment: Experiment, **record: Any) -> None:
        write_atomically(self.path / "config.yaml", experiment_yaml(experiment))
        self._write_record(
            {"format_version": FORMAT_VERSION, "status": "running", "packages": package_versions(), **record}
            | {"settings": settings_of(experiment)}
        )

    def discard(self) -> None:
        """Empty the folder of a run that never began, so that the mended command can use it."""
        for entry in self.path.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()

    def remove_partial_files(self) -> None:
        for partial in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()

    def experiment(self) -> Experiment:
        """It imports no plug-in, and no env."""
        self.record()
        return saved_experiment(self.path / "config.yaml")

    def look_for_modules(self) -> None:
        """The user's own: where they were when the run began, or where they have moved with it."""
        record = self.record()
        task = record.get("task", {})
        folders = {name: plug_in["folder"] for name, plug_in in record.get("plug_ins", {}).items()}
        folders |= task.get("wrapper_folders", {}) | {self.experiment().env.id: task.get("module_folder")}
        look_in(*(moved_module_folder(self.path, name, folder) for name, folder in folders.items()))

    def checkpoint_at(self, env_steps: int) -> Checkpoint:
        paths = {steps_of(path): path for path in list_checkpoints(self.checkpoints)}
        if env_steps not in paths:
            kept = ", ".join(map(str, paths)) or "none"
            raise UserError(
                f"{self.path} has no checkpoint at {env_steps} env steps; it has {kept}. "
                "checkpoints.keep and every_seconds decide which stay"
            )
        return self._upgraded(load_checkpoint(paths[env_steps]))

    def newest_checkpoint(self) -> Checkpoint:
        return self._upgraded(newest_checkpoint(self.checkpoints))

    def checkpoint_to_resume(self) -> Checkpoint | None:
        checkpoint = newest_whole_checkpoint(self.checkpoints)
        return checkpoint and self._upgraded(checkpoint)

    def _upgraded(self, checkpoint: Checkpoint) -> Checkpoint:
        if checkpoint.format_version == FORMAT_VERSION:
            return checkpoint
        return upgraded_checkpoint(checkpoint, self.experiment().exploration.method)

    def record(self) -> dict[str, Any]:
        if os.path.exists(self.path / "sweep.json"):
            raise UserError(f"{self.path} is a sweep; give the folder of one of its trials")
        if not self.exists():
            raise UserError(f"{self.path} is not a run folder, since it has no run.json; give the --out of a training")
        return parse_record((self.path / "run.json").read_bytes(), str(self.path / "run.json"))

    def update_record(self, **changes: Any) -> None:
        self._write_record({**self.record(), **changes})

    def _write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.path / "run.json", json.dumps(record, indent=2) + "\n")

    def rows(self) -> list[Row]:
        return _read_rows(self._metrics)

    def append_row(self, row: Row) -> None:
        _append(self._metrics, row)

    def episodes(self) -> list[Row]:
        """Those of training, under `logging.episodes`."""
        return _read_rows(self._episodes)

    def append_episodes(self, episodes: list[Row]) -> None:
        _append(self._episodes, *episodes)

    def evaluations(self) -> list[Row]:
        """Those made during training."""
        return _read_rows(self._evaluations)

    def append_evaluation(self, row: Row) -> None:
        _append(self._evaluations, row)

    def evaluation(self) -> dict[str, Any] | None:
        if not self._evaluation.exists():
            return None
        try:
            kept: dict[str, Any] = json.loads(self._evaluation.read_bytes())
            numbers = [kept["env_steps"], kept["episodes"], kept["task_return"], *(kept.get(k) or 0 for k in METRICS)]
            if not all(map(math.isfinite, numbers)):
                raise ValueError("a number is not finite")
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self._evaluation} is damaged ({error!r}); remove it, and evaluate again") from None
        return kept

    def keep_evaluation(self, result: dict[str, Any]) -> None:
        write_atomically(self._evaluation, json.dumps(result) + "\n", AGAIN)

    def require_checkpoint(self, unless_rows: int = 0) -> None:
        """Going on without one would start again, and drop the rows."""
        if not list_checkpoints(self.checkpoints) and len(self.rows()) > unless_rows:
            raise UserError(
                f"{self.path.name} has metrics but no checkpoint; restore its checkpoints, or train its config.yaml "
                "into a new folder"
            )

    def keep_rows_until(self, env_steps: int) -> None:
        """Drop the rows, the episodes and the evaluations of work that no checkpoint holds."""
        for path in (self._metrics, *filter(os.path.exists, [self._episodes, self._evaluations])):
            rows = [row for row in _read_rows(path) if row["env_steps"] <= env_steps]
            write_atomically(path, "".join(json.dumps(row) + "\n" for row in rows))
