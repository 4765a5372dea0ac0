"""Run `helm-rllib try` on several envs, and keep each run's small files in results/try."""

import argparse
import json
import os
import re
from pathlib import Path
from typing import Any

from benchmarks.evidence.kept import EPISODES, RESULTS, WORK, trained_and_kept
from benchmarks.evidence.markdown import markdown_table
from helm_rllib.envs.outcomes import summarise
from helm_rllib.envs.survey import random_outcomes
from helm_rllib.storage.run_folder import RunFolder

TABLE = "try"
SEEDS = 3
HEADER = ["Env", "Methods", "Env steps", "Seeds from 0", "Random play"]
ENVS = {
    "lamp": "lamp:Lamp-v0",
    "cartpole": "CartPole-v1",
    "memory-s11": "MiniGrid-MemoryS11-v0",
    "doorkey": "MiniGrid-DoorKey-8x8-v0",
    "lift": "helm_rllib/PlayroomLift-v0",
    "put": "helm_rllib/PlayroomPut-v0",
    "acrobot": "Acrobot-v1",
    "pendulum": "Pendulum-v1",
    "mountain-car": "MountainCarContinuous-v0",
    "mountain-car-discrete": "MountainCar-v0",
    "hallway": "MiniWorld-Hallway-v0",
}


def write_the_tutorials_env(folder: Path) -> None:
    tutorial = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    (folder / "lamp.py").write_text(re.findall(r"```python\n(# lamp\.py\n.*?)```", tutorial, re.DOTALL)[0])


def kept_try(command: list[str], seed: int, work: Path, path: Path) -> RunFolder:
    """`command` is an env, and what is set. The run is kept with the score of random play in its episodes."""
    env_id, *changes = command
    kept = RunFolder(path)
    if not kept.exists():
        work.parent.mkdir(parents=True, exist_ok=True)
        options = [part for change in (*changes, f"seed={seed}") for part in ("--set", change)]
        trained_and_kept(["try", env_id, *options], work, kept.path)
        kept.update_record(task=kept.record()["task"] | {"module_folder": None})  # it is a path of one machine
    if not (file := kept.path / "random.json").exists():
        env = kept.experiment().env
        file.write_text(json.dumps(summarise(random_outcomes(env, EPISODES, seed), env)) + "\n")
    return kept


def keep(name: str, seed: int, work: Path, results: Path) -> None:
    kept_try([ENVS[name]], seed, work / f"{name}-{seed}", results / TABLE / f"{name}-{seed}")


def kept_seeds(folder: Path, name: str) -> list[RunFolder]:
    return [RunFolder(file.parent) for file in sorted(folder.glob(f"{name}-?/random.json"))]


def _score(result: dict[str, Any], has_success: bool) -> str:
    return f"{100 * (result['success_rate'] or 0):g}%" if has_success else f"{result['task_return']:,.4g}"


def cells(runs: list[RunFolder], by_return: bool = False) -> list[str]:
    """Those of `HEADER`. Unless `by_return`, a score is the success rate where the task has one."""
    experiment = runs[0].experiment()
    chosen = [experiment.memory.method, experiment.exploration.method, "grounded" * experiment.is_grounded]
    scores = [run.evaluation() or {} for run in runs]
    has_success = not by_return and all(score["success_rate"] is not None for score in scores)
    return [
        f"`{experiment.env.id}`",
        ", ".join(f"`{part}`" for part in chosen if part not in ("", "none")),
        f"{experiment.env_steps // 1000:,}k",
        ", ".join(_score(score, has_success) for score in scores),
        _score(json.loads((runs[0].path / "random.json").read_text()), has_success),
    ]


def table(results: Path) -> str:
    kept = {env_id: kept_seeds(results / TABLE, name) for name, env_id in ENVS.items()}
    lines = [cells(runs) for runs in kept.values() if runs]
    return markdown_table(HEADER, lines, [f"`{env_id}`" for env_id, runs in kept.items() if not runs])


def asked_for(parser: argparse.ArgumentParser, names: list[str]) -> list[tuple[str, int]]:
    """The rows and seeds that the command line names."""
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", nargs="+", type=int, choices=range(10), default=range(SEEDS))
    options = parser.parse_args()
    return [(name, seed) for seed in options.seeds for name in options.rows]


def main() -> None:
    runs = asked_for(argparse.ArgumentParser("python -m benchmarks.evidence.tried", description=__doc__), list(ENVS))
    work, results = (WORK / TABLE).resolve(), RESULTS.resolve()
    work.mkdir(parents=True, exist_ok=True)
    write_the_tutorials_env(work)
    os.chdir(work)  # an env's module is looked for in the current folder
    for name, seed in runs:
        keep(name, seed, work, results)


if __name__ == "__main__":
    main()
