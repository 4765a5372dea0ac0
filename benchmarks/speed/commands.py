"""The rows of the table that time a whole command: a sweep, `quickstart`, and start-up."""

import contextlib
import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peak_memory import PeakMemory
from benchmarks.speed.races import PAPER_SIZE
from helm_rllib.storage.run_folder import Row

COMMAND = [sys.executable, "-m", "helm_rllib"]
TRIALS, TRIAL_STEPS = 4, 3072
SUCCESS, LEAST_EPISODES, EVALUATION_EPISODES = 0.9, 100, 200
SEEDS = (0, 1, 2)
_POLL_SECONDS = 0.25


def rows_in(run: Path) -> list[dict[str, Any]]:
    path = run / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@contextlib.contextmanager
def running(*arguments: object) -> Iterator[tuple[subprocess.Popen[bytes], PeakMemory]]:
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=sys.stderr) as process:
        try:
            with (memory := PeakMemory(process.pid)).watching():
                yield process, memory
        finally:
            process.send_signal(signal.SIGTERM)


def _sweep(replicas: int, cpus: int) -> dict[str, float]:
    """Its speed is the trials' sum, from when the last has done two iterations until the first ends."""
    settings = {
        **PAPER_SIZE,
        "env_steps": TRIAL_STEPS,
        "resources.pool.replicas": replicas,
        "resources.cpus_per_trial": cpus / TRIALS,
    }
    grid = {"base": "p1-memory", "set": settings, "grid": {"seed": list(range(TRIALS))}}
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "grid.yaml").write_text(json.dumps(grid))
        out, started = Path(folder) / "sweep", time.perf_counter()
        seen: dict[Path, dict[int, float]] = {}  # when each trial reached each count of env steps
        with running("sweep", file, "--out", out) as (process, memory):
            while process.poll() is None:
                time.sleep(_POLL_SECONDS)
                for run in out.glob("*/"):
                    for row in rows_in(run):
                        seen.setdefault(run, {}).setdefault(row["env_steps"], time.perf_counter())
    times = [list(each.values()) for each in seen.values()]
    if process.returncode or len(times) != TRIALS or (first := max(t[1] for t in times)) >= min(t[-1] for t in times):
        raise RuntimeError("the sweep failed, or its trials did not run at once")
    window = [first, min(t[-1] for t in times)]
    steps = sum(np.ptp(np.interp(window, list(each.values()), list(each))) for each in seen.values())
    speed = steps / (window[1] - window[0])
    return {"steps_per_second": speed, "gigabytes": memory.gigabytes, "seconds": time.perf_counter() - started}


def shared_pool(cpus: int) -> list[dict[str, Any]]:
    shared, private = _sweep(1, cpus), _sweep(0, cpus)
    ratio = shared["steps_per_second"] / private["steps_per_second"]
    theirs = {f"baseline_{name}": value for name, value in private.items()}
    work = {"work": f"{TRIALS} trials on one pool, MemoryS11, float32", "baseline": "private models"}
    memory = {"memory_ratio": shared["gigabytes"] / private["gigabytes"], "memory_target": 0.5}
    return [{**work, "target": 1, "ratio": ratio, **shared, **theirs, **memory}]


def _until(is_done: Callable[[list[Row]], bool], experiment: str, seed: int, out: Path) -> Row:
    """Train until the rows are as asked. `seconds` counts from the command, and is None if they never were."""
    started = time.perf_counter()
    first_row = 0.0
    seconds = None
    with running("train", experiment, "--set", f"seed={seed}", "--out", out) as (process, memory):
        while seconds is None and process.poll() is None:
            time.sleep(_POLL_SECONDS)
            rows = rows_in(out)
            now = time.perf_counter() - started
            first_row = first_row or (now if rows else 0.0)
            seconds = now if is_done(rows) else None
    if seconds is None and process.returncode:
        raise RuntimeError(f"{experiment} failed; its error is above")
    return {
        "seed": seed,
        "seconds": seconds,
        "env_steps": rows[-1]["env_steps"],
        "steps_per_second": rows[-1]["env_steps"] / rows[-1]["seconds"],
        "start_seconds": first_row - rows[0]["seconds"],
        "gigabytes": memory.gigabytes,
    }


def _has_learned(rows: list[Row]) -> bool:
    return any(row["episodes"] >= LEAST_EPISODES and row["success_rate"] >= SUCCESS for row in rows)


def _to_success(seed: int) -> Row:
    """The run stops where training success reaches 90%, and is evaluated there on fresh episodes."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        run = _until(_has_learned, "quickstart", seed, out)
        evaluate = [*COMMAND, "evaluate", str(out), "--episodes", str(EVALUATION_EPISODES), "--json"]
        evaluation = json.loads(subprocess.run(evaluate, stdout=subprocess.PIPE, check=True).stdout)
    return run | {"evaluated_success": evaluation["success_rate"]}


def _to_first_row(experiment: str, seed: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        run = _until(bool, experiment, seed, Path(folder) / "run")
    return {"seed": seed, "seconds": run["start_seconds"]}


def time_to_success() -> list[Row]:
    runs = [_to_success(seed) for seed in SEEDS]
    usual = {name: statistics.median(run[name] for run in runs) for name in ("steps_per_second", "start_seconds")}
    gigabytes = max(run["gigabytes"] for run in runs)
    return [{"work": "`quickstart` to 90%", "target_seconds": 180, "runs": runs, **usual, "gigabytes": gigabytes}]


def start_up() -> list[Row]:
    """Each experiment runs once before, so that its downloads and compiled kernels are there."""
    rows = []
    for experiment, target in (("quickstart", 15), ("explore", 6)):
        _to_first_row(experiment, 0)
        runs = [_to_first_row(experiment, seed) for seed in SEEDS]
        rows.append({"work": f"Start-up of `{experiment}`", "target_seconds": target, "runs": runs})
    return rows
