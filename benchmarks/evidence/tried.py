"""Run `helm-rllib try` on several envs, and keep each run's small files in results/try."""

import argparse
import json
import os
import re
from pathlib import Path
from typing import Any

from benchmarks.evidence.kept import EPISODES, trained_and_kept
from helm_rllib.envs.outcomes import summarise
from helm_rllib.envs.survey import random_outcomes
from helm_rllib.storage.run_folder import RunFolder

TABLE = "try"
SEEDS = 3
ROWS = {  # an env, and what is set
    "lamp": ["lamp:Lamp-v0"],
    "cartpole": ["CartPole-v1"],
    "memory-s11": ["MiniGrid-MemoryS11-v0"],
    "doorkey": ["MiniGrid-DoorKey-8x8-v0"],
    "lift": ["helm_rllib/PlayroomLift-v0"],
    "acrobot": ["Acrobot-v1"],
    "pendulum": ["Pendulum-v1"],
    "mountain-car": ["MountainCarContinuous-v0"],
    "mountain-car-discrete": ["MountainCar-v0"],
    "hallway": ["MiniWorld-Hallway-v0"],
    "repeat-first": ["popgym-RepeatFirstEasy-v0", "env_steps=1M"],
    "repeat-previous": ["popgym-RepeatPreviousEasy-v0", "env_steps=1M"],
}


def write_the_tutorials_env(folder: Path) -> None:
    tutorial = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    (folder / "lamp.py").write_text(re.findall(r"```python\n(# lamp\.py\n.*?)```", tutorial, re.DOTALL)[0])


def keep(name: str, seed: int, work: Path, results: Path) -> None:
    env_id, *changes = ROWS[name]
    kept = RunFolder(results / TABLE / f"{name}-{seed}")
    if not kept.exists():
        options = [part for change in (*changes, f"seed={seed}") for part in ("--set", change)]
        trained_and_kept(["try", env_id, *options], work / kept.path.name, kept.path)
        kept.update_record(task=kept.record()["task"] | {"module_folder": None})  # it is a path of one machine
    if not (file := kept.path / "random.json").exists():
        env = kept.experiment().env
        file.write_text(json.dumps(summarise(random_outcomes(env, EPISODES, seed), env)) + "\n")


def _score(result: dict[str, Any], has_success: bool) -> str:
    return f"{100 * (result['success_rate'] or 0):g}%" if has_success else f"{result['task_return']:,.4g}"


def _cells(name: str, runs: list[RunFolder]) -> list[str]:
    experiment = runs[0].experiment()
    chosen = [experiment.memory.method, experiment.exploration.method, "grounded" * experiment.is_grounded]
    scores = [run.evaluation() or {} for run in runs]
    has_success = all(score["success_rate"] is not None for score in scores)
    return [
        ", ".join(f"`{part}`" for part in ROWS[name]),
        ", ".join(f"`{part}`" for part in chosen if part not in ("", "none")),
        f"{experiment.env_steps // 1000:,}k",
        ", ".join(_score(score, has_success) for score in scores),
        _score(json.loads((runs[0].path / "random.json").read_text()), has_success),
    ]


def table(results: Path) -> str:
    kept = {name: sorted((results / TABLE).glob(f"{name}-?/random.json")) for name in ROWS}
    lines = [["Env, and any change", "Its choices", "Env steps", "Seeds from 0", "Random play"], ["---"] * 5]
    lines += [_cells(name, [RunFolder(file.parent) for file in files]) for name, files in kept.items() if files]
    missing = ", ".join(f"`{ROWS[name][0]}`" for name, files in kept.items() if not files)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + (f"\nNot run: {missing}.\n" if missing else "")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evidence.tried", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, choices=range(10), default=range(SEEDS))
    options = parser.parse_args()
    work, results = Path("runs/evidence", TABLE).resolve(), Path("results").resolve()
    work.mkdir(parents=True, exist_ok=True)
    write_the_tutorials_env(work)
    os.chdir(work)  # an env's module is looked for in the current folder
    for seed in options.seeds:
        for name in options.rows:
            keep(name, seed, work, results)


if __name__ == "__main__":
    main()
