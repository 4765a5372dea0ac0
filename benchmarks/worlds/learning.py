"""Trained agents beside a random policy, on the same fresh episodes: coverage in City, and otherwise success.

    python -m benchmarks.worlds.learning EPISODES OUT.json RUN...

Runs that differ only in their seed form a row. Intervals are Student's 95% over seeds; a run with seed S plays the
episodes of `evaluate --seed S`, and so does the random policy. Runs that OUT.json already has are not played again.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from scipy import stats

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.envs.outcomes import summarise
from helm_rllib.envs.survey import random_outcomes


def measure(paths: list[str], episodes: int, file: Path) -> list[dict[str, Any]]:
    results: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {}
    for run in map(TrainedRun, paths):
        experiment = run.spec.experiment
        for policy in ("random", experiment.exploration.method):
            facts = {"env": experiment.env.id, "policy": policy, "seed": experiment.seed, "episodes": episodes}
            if policy != "random":
                facts |= {"env_steps": run.env_steps, "settings": experiment.model_dump(exclude={"seed"})}
            key = f"{experiment.env.id}, {policy}, seed {experiment.seed}"
            if key not in results and policy == "random":
                outcomes = random_outcomes(experiment.env, episodes, experiment.seed)
                results[key] = facts | summarise(outcomes, experiment.env)
            elif key not in results:
                results[key] = facts | evaluate(run, episodes, experiment.seed).summary
            elif any(results[key][k] != v for k, v in facts.items()):
                raise SystemExit(f"{file} has another result for {key}; choose a new file")
            file.write_text("{\n" + ",\n".join(json.dumps({k: v})[1:-1] for k, v in sorted(results.items())) + "\n}\n")
    return list(results.values())


def main(episodes: str, file: str, *paths: str) -> None:
    rows = defaultdict(list)
    for result in sorted(measure(list(paths), int(episodes), Path(file)), key=lambda result: result["seed"]):
        score = result.get("coverage", result["success_rate"])
        rows[result["env"], result["policy"], json.dumps(result.get("settings"))].append(score)
    for (env, policy, _), scores in sorted(rows.items()):
        half = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores) if len(scores) > 1 else float("nan")
        each = ", ".join(f"{score:.3g}" for score in scores)
        print(
            f"{env}, {policy}: {fmean(scores):.3g} ({fmean(scores) - half:.3g} to {fmean(scores) + half:.3g}); {each}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
