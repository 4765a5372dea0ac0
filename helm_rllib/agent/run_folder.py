"""The run folder; `docs/run-folder.md` describes its format."""

import contextlib
import json
import os
import platform
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from helm_rllib.agent.files import PARTIAL_SUFFIX, write_atomically, writing
from helm_rllib.config.loading import experiment_yaml, load_experiment
from helm_rllib.config.schema import Experiment
from helm_rllib.errors import UserError

FORMAT_VERSION = 1
LOCK_FILE = ".lock"
DONE = ("finished", "stopped")  # the statuses that `resume` leaves alone
PACKAGES = ("helm-rllib", "ray", "torch", "transformers", "open_clip_torch", "gymnasium", "minigrid", "numpy")

Row = dict[str, Any]


def package_versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # a checkout that Ray uploaded is not installed
            versions[package] = None
    return versions


def require_unused(path: Path) -> None:
    if any(os.path.exists(path / marker) for marker in ("run.json", "sweep.json")):
        raise UserError(f"{path} already holds a run; choose another --out, or go on with `helm-rllib resume`")
    if os.path.exists(path) and (not path.is_dir() or any(entry.name != LOCK_FILE for entry in path.iterdir())):
        raise UserError(f"{path} exists and is not an empty folder; choose another --out")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of a folder. The system frees the lock when the process ends, however it ends."""
    lock = filelock.FileLock(path / LOCK_FILE, blocking=False)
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


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()
        self.checkpoints = self.path / "checkpoints"
        self.ray = self.path / "ray"
        self._metrics = self.path / "metrics.jsonl"

    def exists(self) -> bool:
        return os.path.isfile(self.path / "run.json")

    def create(self, experiment: Experiment, **record: Any) -> None:
        write_atomically(self.path / "config.yaml", experiment_yaml(experiment))
        self._write_record(
            {"format_version": FORMAT_VERSION, "status": "running", "packages": package_versions(), **record}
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
        self.record()
        return load_experiment(self.path / "config.yaml")

    def record(self) -> dict[str, Any]:
        if not self.exists():
            raise UserError(f"{self.path} is not a run folder, since it has no run.json; give the --out of a training")
        try:
            record: dict[str, Any] = json.loads((self.path / "run.json").read_bytes())
            version = int(record["format_version"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.path / 'run.json'} is damaged ({error!r}); restore it from a copy") from None
        if version > FORMAT_VERSION:
            raise UserError(f"{self.path} has format {version}, newer than this release's {FORMAT_VERSION}; upgrade")
        return record

    def update_record(self, **changes: Any) -> None:
        self._write_record({**self.record(), **changes})

    def _write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.path / "run.json", json.dumps(record, indent=2) + "\n")

    def rows(self) -> list[Row]:
        """The rows of `metrics.jsonl`. A last line without its newline was cut short, and is not a row."""
        lines = self._metrics.read_bytes().split(b"\n")[:-1] if self._metrics.exists() else []
        try:
            return [json.loads(line) for line in lines]
        except ValueError as error:
            raise UserError(f"{self._metrics} is damaged ({error}); restore it from a copy") from None

    def append_row(self, row: Row) -> None:
        with writing(self._metrics), self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row, allow_nan=False) + "\n")

    def keep_rows_until(self, env_steps: int) -> list[Row]:
        """Drop the rows of work that no checkpoint holds, and give the others."""
        rows = [row for row in self.rows() if row["env_steps"] <= env_steps]
        write_atomically(self._metrics, "".join(json.dumps(row) + "\n" for row in rows))
        return rows
