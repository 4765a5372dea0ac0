"""Finding run folders, and reading what a report needs of them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from helm_rllib.config.metric_names import METRICS
from helm_rllib.config.schema import Experiment
from helm_rllib.config.values import canonical
from helm_rllib.errors import UserError
from helm_rllib.storage.checkpoints import list_checkpoints, steps_of
from helm_rllib.storage.provenance import ONLY_LOGGED, changes, is_current, settings_of
from helm_rllib.storage.run_folder import RunFolder, has_poor_student, parse_record, revisions_in

_COLUMNS = ("env_steps", "seconds", "episodes", "bonus_drowns", *METRICS)
_SIGNS_OF_A_RUN = {"run.json", "metrics.jsonl"}
_SEED_LINE = re.compile(rb"\Aseed: (0|[1-9]\d{0,8})\n")


@dataclass(eq=False)
class Run:
    name: str  # its path, as the user gave it
    status: str
    problem: str | None = None  # why it does not count
    experiment: Experiment | None = None  # its `seed` may be another run's
    seed: int | None = None
    record: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # NaN where a row has no value
    evaluation: dict[str, Any] | None = None  # of its last checkpoint
    revisions: dict[str, str | None] = field(default_factory=dict)  # by frozen model; empty until they have loaded
    plug_ins: dict[str, str] = field(default_factory=dict)  # the hash of each one's source
    evaluations: dict[str, np.ndarray] = field(default_factory=dict)  # the columns of those during training
    edited: list[str] = field(default_factory=list)  # keys that changed part of the way through training
    edited_since: list[str] = field(default_factory=list)  # keys of config.yaml that it never trained with
    lacks_last_rows: bool = False
    has_poor_student: bool = False
    precisions: list[str | None] = field(default_factory=list)  # of its frozen models

    def last(self, column: str) -> float | None:
        values = self.columns.get(column, np.empty(0))
        return float(values[-1]) if len(values) and np.isfinite(values[-1]) else None


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """Every run at or under the folders, once, in the order of the folders and then of their names."""
    seen, experiments, runs = set[str](), dict[bytes, Experiment](), list[Run]()
    for folder in folders:
        if re.match(r"\w{2,}:/", str(folder)):
            raise UserError(f"{folder} is a URI; copy the sweep here, and give its folder")
        if not os.path.isdir(top := folder.expanduser()):
            raise UserError(f"{folder} is not a folder; give the --out of a training or of a sweep")
        found = list(_under(top, seen, experiments))
        if not found and not any(_is_within(run.name, top) for run in runs):
            raise UserError(f"{folder} holds no run; give the --out of a training or of a sweep, or a folder of them")
        runs += found
    return runs


def _is_within(name: str, folder: Path) -> bool:
    return Path(os.path.realpath(name)).is_relative_to(os.path.realpath(folder))


def _under(folder: Path, seen: set[str], experiments: dict[bytes, Experiment]) -> Iterator[Run]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    names, trials = list[str](), set[str]()
    try:
        if _SIGNS_OF_A_RUN.intersection(entries := os.listdir(folder)):
            yield _read(folder, experiments)
            return
        names = entries
        trials = _trials_of(folder / "sweep.json") if "sweep.json" in names else trials
    except (UserError, OSError) as error:
        yield Run(str(folder), "unreadable", str(error).replace(f"{folder.absolute()}{os.sep}", ""))
    for name in sorted({*names, *trials}):
        path = folder / name
        if name in trials and not os.path.exists(path / "run.json"):
            yield Run(str(path), "not started", "its sweep has not started it")
        elif os.path.isdir(path) and not (name == "ray" and "sweep.json" in names):
            yield from _under(path, seen, experiments)
        elif os.path.islink(path) and not os.path.exists(path):
            yield Run(str(path), "unreadable", "it is a link to nothing")


def _trials_of(manifest: Path) -> set[str]:
    try:
        return {str(trial["name"]) for trial in parse_record(manifest.read_bytes(), "sweep.json")["trials"]}
    except (KeyError, TypeError) as error:
        raise UserError(f"sweep.json is damaged ({error!r}); restore it from a copy") from None


def _read(path: Path, experiments: dict[bytes, Experiment]) -> Run:
    folder = RunFolder(path.absolute())
    record = folder.record()
    experiment, seed = _experiment(folder, experiments)
    try:
        run = Run(str(path), str(record["status"]), None, experiment, seed, record, _columns(folder.rows()))
        checkpoint = next(reversed(list_checkpoints(folder.checkpoints)), None)
        steps = int(run.last("env_steps") or 0)
        if run.status == "finished" and checkpoint and steps < experiment.env_steps <= steps_of(checkpoint):
            steps, run.lacks_last_rows = steps_of(checkpoint), True
        settings = settings_of(experiment) | {"seed": str(seed)}
        kept = folder.evaluation()
        run.evaluation = (
            kept if kept and kept["env_steps"] == steps and is_current(kept, settings, checkpoint) else None
        )
        run.evaluations = _columns([{"seconds": 0, **each} for each in folder.evaluations()])
        run.edited = sorted({key for edit in record.get("edits", []) for key in edit["changes"]} - {*ONLY_LOGGED})
        run.edited_since = sorted(changes(record.get("settings", {}), settings).keys() - {"env_steps", *ONLY_LOGGED})
        run.revisions = revisions_in(record)
        run.precisions = [model.get("precision") for model in record.get("models", {}).values()]
        run.has_poor_student = has_poor_student(record)
        run.plug_ins = {name: each["sha256"] for name, each in record.get("plug_ins", {}).items()}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(str(error) if isinstance(error, UserError) else f"a file is damaged ({error!r})") from None
    if run.status != "finished" or steps < experiment.env_steps:
        cause = (
            f": {str(record['error']).strip().splitlines()[-1][:200]}" if str(record.get("error") or "").strip() else ""
        )
        run.status = "unfinished" if run.status == "finished" else run.status
        run.problem = f"{run.status} at {steps:,} of {experiment.env_steps:,} env steps{cause}"
    return run


def _experiment(folder: RunFolder, known: dict[bytes, Experiment]) -> tuple[Experiment, int]:
    """Reading YAML is the slowest part of a report, so seeds share the work."""
    content = (folder.path / "config.yaml").read_bytes()
    line = _SEED_LINE.match(content)
    if (rest := content[line.end() :] if line else b"whole" + content) not in known:
        known[rest] = folder.experiment()
    return known[rest], int(line[1]) if line else known[rest].seed


def _columns(rows: Sequence[dict[str, Any]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)])
    columns = {name: np.array([row.get(name) for row in rows], np.float64) for name in names}
    steps, seconds = columns["env_steps"], columns["seconds"]
    if any(np.isinf(values).any() for values in columns.values()) or np.isnan(steps + seconds).any():
        raise UserError("metrics.jsonl has a row without env_steps or seconds, or with an infinite value")
    if (np.diff(steps) <= 0).any():
        raise UserError("the env_steps of metrics.jsonl do not rise")
    return columns


def distinct(values: Iterable[Any]) -> int:
    return len({canonical(value) for value in values})
