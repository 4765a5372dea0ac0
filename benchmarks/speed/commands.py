"""The rows of the table that time a whole command: a sweep, and `memory-s11`."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peak_memory import PeakMemory
from benchmarks.speed.races import PAPER_SIZE

COMMAND = [sys.executable, "-m", "helm_rllib"]
TRIALS, TRIAL_STEPS = 4, 3072
SUCCESS, LEAST_EPISODES, EVALUATION_EPISODES = 0.9, 100, 200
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


def time_to_success(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """From the command until training success reaches 90%. The run stops there, and is evaluated on fresh episodes."""
    overrides = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    with tempfile.TemporaryDirectory() as folder:
        out, started, seconds, first_row = Path(folder) / "run", time.perf_counter(), None, 0.0
        with running("train", "memory-s11", *overrides, "--out", out) as (process, memory):
            while seconds is None and process.poll() is None:
                time.sleep(_POLL_SECONDS)
                rows, now = rows_in(out), time.perf_counter() - started
                first_row = first_row or (now if rows else 0.0)
                if any(row["episodes"] >= LEAST_EPISODES and row["success_rate"] >= SUCCESS for row in rows):
                    seconds = now
        if seconds is None and process.returncode:
            raise RuntimeError("memory-s11 failed; its error is above")
        evaluate = [*COMMAND, "evaluate", str(out), "--episodes", str(EVALUATION_EPISODES), "--json"]
        evaluation = json.loads(subprocess.run(evaluate, stdout=subprocess.PIPE, check=True).stdout)
    start_seconds, steps = first_row - rows[0]["seconds"], rows[-1]["env_steps"]
    return [
        {
            "work": "memory-s11 to 90%",
            "settings": dict(settings),
            "target_seconds": 300,
            "seconds": seconds,
            "env_steps": steps,
            "evaluated_success": evaluation["success_rate"],
            "steps_per_second": steps / (now - start_seconds),
            "cold_steps_per_second": rows[0]["env_steps"] / rows[0]["seconds"],
            "start_seconds": start_seconds,
            "gigabytes": memory.gigabytes,
        }
    ]
