"""Crafter's own score (Hafner, 2022) of runs that logged their episodes: python -m benchmarks.crafter_score RUN..."""

import sys
from statistics import fmean, geometric_mean

from helm_rllib.storage.run_folder import RunFolder

BUDGET = 1_000_000
_PREFIX = "achievements."


def rates(run: RunFolder) -> dict[str, float]:
    """By achievement, the percentage of all training episodes within the budget that reached it at least once."""
    episodes, rows = run.episodes(), run.rows()
    if not episodes or len(episodes) != rows[-1]["episodes"] or not any(k.startswith(_PREFIX) for k in episodes[0]):
        raise SystemExit(f"{run.path} lacks episodes; train with logging.episodes=true and env.metrics=achievements")
    if rows[-1]["env_steps"] < BUDGET:
        raise SystemExit(f"the score is of {BUDGET:,} env steps, and {run.path} has fewer; raise env_steps and resume")
    counted = [episode for episode in episodes if episode["env_steps"] <= BUDGET]
    names = [key for key in counted[0] if key.startswith(_PREFIX)]
    return {name.removeprefix(_PREFIX): 100 * fmean(episode[name] >= 1 for episode in counted) for name in names}


def score(percentages: dict[str, float]) -> float:
    """In percent."""
    return geometric_mean(1 + each for each in percentages.values()) - 1


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(f"{path}: {score(rates(RunFolder(path))):.1f}%")
