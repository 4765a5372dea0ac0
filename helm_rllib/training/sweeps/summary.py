"""The tables that a sweep prints: its trials before, and their ranking after."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from helm_rllib.agent.run_folder import DONE, Row
from helm_rllib.config.grids import Grid, Trial
from helm_rllib.config.schema import model_names
from helm_rllib.training.demands import amounts, distinct_pools, pool_demands, total, trial_demands


@dataclass(frozen=True)
class Result:
    trial: Trial
    status: str
    last_row: Row | None


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _cell(value: Any) -> str:
    """Text stays on its line, and cannot steer a terminal."""
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def plan_text(grid: Grid) -> str:
    rows = [
        (trial.name, f"{trial.experiment.env_steps:,}", amounts(total(trial_demands(trial.experiment))))
        for trial in grid.trials
    ]
    lines = [*_table([("trial", "env steps", "needs"), *rows]), ""]
    merged = f" (of {grid.points} points; the others differ only in unused settings)" * (grid.points > len(rows))
    at_once = total([demand for trial in grid.trials for demand in trial_demands(trial.experiment)])
    lines.append(f"{len(rows)} trials{merged}; all at once they would need {amounts(at_once)}")
    for experiment in distinct_pools([trial.experiment for trial in grid.trials]).values():
        [without], [with_gpu] = (pool_demands(experiment, gpus) for gpus in (0, 1))
        lines.append(
            f"shared: {without}" + f", or ({amounts(with_gpu.each)}) if there is a GPU" * (without != with_gpu)
        )
    return "\n".join(lines)


def _scores(results: Sequence[Result], metric: str) -> list[float]:
    rows = (result.last_row for result in results if result.status in DONE and result.last_row)
    return [row[metric] for row in rows if row[metric] is not None]


def _mean_and_spread(scores: Sequence[float]) -> str:
    if not scores:
        return "-"
    return f"{fmean(scores):.4g}" + (f" +- {stdev(scores):.2g}" if len(scores) > 1 else "")


def ranking_text(results: Sequence[Result], metric: str) -> str:
    """A line per setting, over its seeds. Settings whose seeds all finished come before the others."""
    groups: Mapping[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[json.dumps({key: value for key, value in result.trial.settings.items() if key != "seed"})].append(result)
    keys = list(dict.fromkeys(key for result in results for key in result.trial.settings if key != "seed"))

    def merit(group: list[Result]) -> tuple[bool, float]:
        scores = _scores(group, metric)
        return all(result.status == "finished" for result in group), fmean(scores) if scores else -math.inf

    rows = [("rank", *keys, "task_return", "success_rate", "seeds")]
    for rank, group in enumerate(sorted(groups.values(), key=merit, reverse=True), start=1):
        settings = group[0].trial.settings
        rows.append((
            str(rank) if _scores(group, metric) else "-",
            *(_cell(settings[key]) if key in settings else "-" for key in keys),
            *(_mean_and_spread(_scores(group, name)) for name in ("task_return", "success_rate")),
            ", ".join(f"{count} {status}" for status, count in Counter(result.status for result in group).items()),
        ))  # fmt: skip
    lines = [
        *_table(rows),
        "",
        f"Ranked by {metric} in each trial's last training episodes: mean +- deviation over seeds.",
    ]
    if any(result.status != "finished" for result in results):
        lines.append("A stopped trial counts with its last value; a failed or unfinished one does not count.")
    if models := sorted({name for result in results for name in model_names(result.trial.experiment)}):
        lines.append(f"Frozen models: {', '.join(map(_cell, models))}.")
    return "\n".join(lines)
