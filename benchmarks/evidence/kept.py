"""A run whose small files are kept, so that it is trained only once."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from helm_rllib.config.loading import experiment_yaml
from helm_rllib.config.metric_names import METRICS
from helm_rllib.config.schema import Experiment
from helm_rllib.storage.run_folder import RunFolder

COMMAND = [sys.executable, "-m", "helm_rllib"]
RESULTS, WORK = Path("results"), Path("runs/evidence")
EPISODES = 200
_COLUMNS = {
    "env_steps",
    "seconds",
    "episodes",
    "episode_length",
    "bonus_drowns",
    "has_success",
    "success_is_guessed",
    *METRICS,
}


def kept_run(experiment: Experiment, work: Path, kept: Path, episodes: int = EPISODES) -> RunFolder:
    """Unless `kept` has it: train or resume it in `work` on one thread, evaluate it, and keep all but its weights."""
    for path in (kept, work):
        if (there := RunFolder(path)).exists() and there.experiment() != experiment:
            raise SystemExit(f"{path} has other settings than its row; remove it to train it again")
    if RunFolder(kept).exists():
        return RunFolder(kept)
    work.parent.mkdir(parents=True, exist_ok=True)
    (file := work.with_name(f"{work.name}.yaml")).write_text(experiment_yaml(experiment))
    return trained_and_kept(["train", file], work, kept, episodes)


def trained_and_kept(command: Sequence[object], work: Path, kept: Path, episodes: int = EPISODES) -> RunFolder:
    """`command` begins the run, unless `work` has it to resume."""
    _run(work, *(["resume", work] if RunFolder(work).exists() else [*command, "--out", work]))
    return evaluated_and_kept(work, kept, episodes)


def evaluated_and_kept(work: Path, kept: Path, episodes: int = EPISODES) -> RunFolder:
    folder = RunFolder(work)
    seed = folder.experiment().seed
    folder.keep_evaluation(json.loads(_run(work, "evaluate", work, "--episodes", episodes, "--seed", seed, "--json")))
    kept.mkdir(parents=True, exist_ok=True)
    rows = ({key: x and round(x, 4) for key, x in row.items() if key in _COLUMNS} for row in folder.rows())
    (kept / "metrics.jsonl").write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
    for name in ("config.yaml", "evaluation.json"):
        shutil.copyfile(work / name, kept / name)
    record = folder.record()
    for plug_in in record.get("plug_ins", {}).values():
        plug_in["folder"] = None  # it is a path of one machine
    (kept / "run.json").write_text(json.dumps(record, indent=2) + "\n")  # last, since it makes it a run
    return RunFolder(kept)


def _run(work: Path, *arguments: object) -> bytes:
    log = work.with_name(f"{work.name}.log")
    with log.open("a") as file:
        command, threads = [*COMMAND, *map(str, arguments)], {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        process = subprocess.run(command, stdout=subprocess.PIPE, stderr=file, env=os.environ | threads)
    if process.returncode:
        raise SystemExit(f"helm-rllib {arguments[0]} failed; see {log}")
    return process.stdout
