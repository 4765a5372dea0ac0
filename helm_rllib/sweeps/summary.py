"""The tables that a sweep prints: its trials before, and their ranking after."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from scipy.stats import trim_mean

from helm_rllib.config.grids import Grid, Trial
from helm_rllib.config.metric_names import logged_name
from helm_rllib.config.values import canonical
from helm_rllib.envs.outcomes import GUESSED
from helm_rllib.frozen.sources import labelled
from helm_rllib.launch.demands import amounts, distinct_pools, pool_demands, total, trial_demands
from helm_rllib.storage.run_folder import DONE, Row
from helm_rllib.tables import cell, table


@dataclass(frozen=True)
class Result:
    trial: Trial
    status: str
    last_row: Row | None
    models: Sequence[str] = ()  # the frozen ones that it loaded
    has_poor_student: bool = False


def plan_text(grid: Grid) -> str:
    rows = [
        (trial.name, f"{trial.experiment.env_steps:,}", amounts(total(trial_demands(trial.experiment))))
        for trial in grid.trials
    ]
    lines = [*table([("trial", "env steps", "needs"), *rows]), ""]
    own = sum("control" not in trial.settings for trial in grid.trials)
    merged = f" (of {grid.points} points; the others differ only in unused settings)" * (grid.points > own)
    merged += f", {len(rows) - own} of them controls" * (own < len(rows))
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
    return [row[metric] for row in rows if row.get(metric) is not None]


def _mean_and_spread(scores: Sequence[float]) -> str:
    if not scores:
        return "-"
    return f"{fmean(scores):.4g}" + (f" +- {stdev(scores):.2g}" if len(scores) > 1 else "")


def _grouped(results: Sequence[Result], keys: Sequence[str]) -> list[list[Result]]:
    groups: Mapping[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[canonical([result.trial.settings.get(key, ()) for key in keys])].append(result)
    return list(groups.values())


def _by_task(results: Sequence[Result]) -> list[list[Result]]:
    tasks: Mapping[str, list[Result]] = defaultdict(list)
    for result in results:
        tasks[result.trial.task].append(result)
    return list(tasks.values())


def _cells(group: Sequence[Result], keys: Sequence[str]) -> list[str]:
    settings = group[0].trial.settings
    return [cell(settings[key]) if key in settings else "-" for key in keys]


def _statuses(group: Sequence[Result]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(result.status for result in group).items())


def _is_finished(group: Sequence[Result]) -> bool:
    return all(result.status == "finished" for result in group)


def _across_tasks(results: Sequence[Result], keys: Sequence[str]) -> list[str]:
    """Only for a setting that has every score, since leaving out a hard task would flatter it."""
    scored = []
    for group in _grouped(results, keys):
        scores = _scores(group, "normalised_return")
        has_every_task = len(_by_task(group)) == len(_by_task(results))
        is_whole = has_every_task and _is_finished(group) and len(scores) == len(group)
        scored.append((float(trim_mean(scores, 0.25)) if is_whole else None, group))
    scored.sort(key=lambda each: math.inf if each[0] is None else -each[0])
    rows = [(*_cells(group, keys), "-" if iqm is None else f"{iqm:.4g}", _statuses(group)) for iqm, group in scored]
    return [
        *table([(*keys, "normalised_return", "trials"), *rows]),
        "",
        "Across tasks: the interquartile mean over all tasks and seeds, for settings that finished them all.",
    ]


def _with_failures(task: list[Result]) -> list[Result]:
    """A trial whose episodes have all timed out logs no success rate. Beside trials that have one, it is 0.

    If one trial has shown that the task has none, the guesses of the others fall too.
    """
    if any(each.last_row and each.last_row.get("has_success") is False for each in task):
        return [replace(each, last_row=each.last_row and each.last_row | {"success_rate": None}) for each in task]
    if not _scores(task, "success_rate"):
        return task
    return [
        replace(each, last_row=row | {"success_rate": row.get("success_rate") or 0.0})
        if (row := each.last_row) and row.get("task_return") is not None
        else each
        for each in task
    ]


def ranking_text(results: Sequence[Result], metric: str) -> str:
    """A line per setting, over its seeds, ranked within its task. Settings whose seeds all finished come first."""
    keys = list(dict.fromkeys(key for result in results for key in result.trial.settings if key != "seed"))

    def merit(group: list[Result]) -> tuple[bool, float]:
        scores = _scores(group, metric)
        return _is_finished(group), fmean(scores) if scores else -math.inf

    extras = ["coverage", *(logged_name(name) for result in results for name in result.trial.experiment.env.metrics)]
    scored = list(dict.fromkeys(["task_return", "success_rate", *(x for x in extras if _scores(results, x)), metric]))
    rows, tasks = [("rank", *keys, *map(cell, scored), "seeds")], _by_task(results)
    for task in map(_with_failures, tasks):
        for rank, group in enumerate(sorted(_grouped(task, keys), key=merit, reverse=True), start=1):
            means = (_mean_and_spread(_scores(group, name)) for name in scored)
            rows.append((str(rank) if _scores(group, metric) else "-", *_cells(group, keys), *means, _statuses(group)))
    lines = [
        *table(rows),
        "",
        f"Ranked by {metric} in each trial's last training episodes: mean +- deviation over seeds.",
    ]
    if len(tasks) > 1:
        lines.append("Each task has ranks of its own; trials that differ in an env key are of different tasks.")
    if any(result.last_row and result.last_row.get("success_is_guessed") for result in results):
        lines.append(GUESSED)
    if not _is_finished(results):
        lines.append("A stopped trial counts with its last value; a failed or unfinished one does not count.")
    if any(result.trial.experiment.algorithm.name == "r2d2" for result in results):
        lines.append("R2D2's training episodes include its random actions; compare it by `helm-rllib evaluate`.")
    if drowned := [result.trial.name for result in results if result.last_row and result.last_row.get("bonus_drowns")]:
        lines.append(f"In {len(drowned)} trials, such as {drowned[0]}, the bonus drowned the task reward to the end.")
    if poor := [result.trial.name for result in results if result.has_poor_student]:
        lines.append(f"In {len(poor)} trials, such as {poor[0]}, a student agrees poorly with its teacher.")
    if len(tasks) > 1 and all(result.trial.experiment.env.return_range for result in results):
        lines += ["", *_across_tasks(results, [key for key in keys if not key.startswith(("base", "env."))])]
    if models := sorted({name for result in results for name in result.models}):
        lines.append(f"Frozen models: {', '.join(cell(labelled(name)) for name in models)}.")
    return "\n".join(lines)
