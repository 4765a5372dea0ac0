"""Evaluate the default sweep's trials, and keep them in results/: python -m benchmarks.evidence.default_sweep DIR"""

import sys
from pathlib import Path

from benchmarks.evidence.kept import evaluated_and_kept
from helm_rllib.config.grids import load_grid
from helm_rllib.config.schema import Experiment

TABLE = "default-sweep"


def trials() -> dict[str, Experiment]:
    grid = load_grid(Path(__file__).parents[2] / "tune/sweeps/default.yaml")
    return {trial.name: trial.experiment for trial in grid.trials}


if __name__ == "__main__":
    for name in trials():
        evaluated_and_kept(Path(sys.argv[1], name), Path("results", TABLE, name))
