"""The rows of tables.yaml: their settings, their tuning and their seeds."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.evidence.kept import EPISODES
from helm_rllib import load_experiment
from helm_rllib.config.overrides import flatten
from helm_rllib.config.schema import Experiment
from helm_rllib.config.yaml_reader import read_file
from helm_rllib.storage.run_folder import RunFolder

TUNING_SEED = 100
Start = Callable[[Experiment, str, int], Callable[[], RunFolder]]  # begins a named run; the result waits for it


@dataclass(frozen=True)
class Row:
    table: str
    name: str
    base: str
    settings: dict[str, Any]
    choices: list[dict[str, Any]]
    seeds: int
    metric: str = "success_rate"
    episodes: int = EPISODES  # of an evaluation
    threshold: float = 0.9  # the training success whose steps are reported

    def experiment(self, choice: dict[str, Any], seed: int) -> Experiment:
        return load_experiment(self.base, self.settings | choice | {"seed": seed, "resources.pool.replicas": 0})

    def run_name(self, seed: int) -> str:
        return f"{self.table}/{self.name}-{seed}"

    @property
    def tuning_names(self) -> list[str]:
        return [f"tuning/{self.run_name(number)}" for number in range(len(self.choices))]

    def best(self, tries: list[Path]) -> dict[str, Any]:
        """Of the choices, given the folder of each one's run."""
        merits = [_merit(RunFolder(path)) for path in tries]
        return self.choices[merits.index(max(merits))] if merits else {}

    def run(self, start: Start, seeds: int | None = None) -> list[RunFolder]:
        named = zip(self.choices, self.tuning_names, strict=True)
        tries = [start(self.experiment(choice, TUNING_SEED), name, self.episodes) for choice, name in named]
        best = self.best([wait().path for wait in tries])
        numbers = range(self.seeds if seeds is None else seeds)
        waits = [start(self.experiment(best, n), self.run_name(n), self.episodes) for n in numbers]
        return [wait() for wait in waits]


def _merit(run: RunFolder) -> float:
    """Success in evaluation, plus its mean over training, which tells runs apart that end alike but for noise."""
    evaluation = run.evaluation()
    assert evaluation
    return float(evaluation["success_rate"] or 0) + fmean(row["success_rate"] or 0 for row in run.rows())


def tables() -> dict[str, list[Row]]:
    return {
        name: [
            Row(
                name,
                key,
                row.get("base") or table["base"],
                table.get("set", {}) | flatten(row.get("set", {})),
                row.get("choices", []),
                row.get("seeds", 3),
                **table.get("score", {}),
            )
            for key, row in table["rows"].items()
        ]
        for name, table in read_file(Path(__file__).with_name("tables.yaml")).data.items()
    }
