"""What a report says: a table for each task, and one across tasks."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from helm_rllib.analysis import statistics
from helm_rllib.analysis.report.groups import Group, group_runs, split
from helm_rllib.analysis.report.labels import relabel
from helm_rllib.analysis.report.parts import part_notes
from helm_rllib.analysis.report.runs import Run, distinct
from helm_rllib.analysis.report.scores import Scoring, evaluated_keys, median_steps, spelt
from helm_rllib.analysis.statistics import LEVEL, MIN_SEEDS, Estimate
from helm_rllib.config.metric_names import METRICS
from helm_rllib.envs.outcomes import GUESSED
from helm_rllib.errors import UserError
from helm_rllib.frozen.sources import labelled
from helm_rllib.tables import cell

ACROSS_TASKS = "Across tasks"
TOO_FEW = "too few seeds"
TRUSTED_SEEDS = 5  # for an interval
_ALL_PAIRS_UP_TO = 10
_ON_ONE_SCALE = ("success_rate", "normalised_return")


@dataclass(eq=False)
class Row:
    groups: list[Group]  # one for each task
    scores: list[np.ndarray]
    steps: list[int | None] | None = None  # each seed's, to the threshold
    iqm: Estimate = field(init=False)

    def __post_init__(self) -> None:
        self.iqm, self.label = statistics.iqm(self.scores), self.groups[0].label
        self.runs = [run for group in self.groups for run in group.counted]
        self.seeds = min(map(len, self.scores))
        self.left_out = sum(len(group.runs) for group in self.groups) - len(self.runs)
        self.models = sorted({cell(labelled(name)) for run in self.runs for name in run.revisions})
        self.reached = None if self.steps is None else sum(each is not None for each in self.steps)
        self.median_steps = median_steps(self.steps) if self.steps else None


@dataclass(frozen=True)
class Comparison:
    x: Row
    y: Row
    improvement: Estimate
    test: statistics.RankSum
    p_corrected: float
    verdict: str


@dataclass(frozen=True)
class Table:
    task: str
    scoring: Scoring
    rows: list[Row]  # the highest first
    comparisons: list[Comparison]
    notes: list[str]


@dataclass(frozen=True)
class Findings:
    runs: list[Run]
    groups: list[Group]
    tables: list[Table]
    source: str  # of the scores
    notes: list[str]

    @property
    def left_out(self) -> list[Run]:
        return [run for run in self.runs if run.problem]

    @property
    def tasks(self) -> list[Table]:
        return [table for table in self.tables if len(table.rows[0].groups) == 1]

    @property
    def models(self) -> list[str]:
        return sorted({name for table in self.tables for row in table.rows for name in row.models})


def findings_of(runs: list[Run], metric: str | None, threshold: float, labels: Sequence[str] = ()) -> Findings:
    groups = group_runs(runs)
    relabel(groups, labels)
    counted = [run for group in groups for run in group.counted]
    metric = metric and spelt(metric, counted)
    source, is_evaluated, notes = _source(counted, metric)
    tables = []
    for task in sorted(split(groups, lambda group: group.task), key=lambda task: task[0].task):
        if finished := [run for group in task for run in group.counted]:
            scoring = Scoring.choose(task[0].task, finished, metric, threshold, is_evaluated)
            if rows := [row for group in task if (row := _row(group, scoring))]:
                tables.append(_table(task[0].task, scoring, rows))
    if not counted:
        named = "".join(f"\n  {cell(run.name)}: {cell(run.problem)}" for run in runs[:20])
        raise UserError(f"none of the {len(runs)} runs has finished; `helm-rllib resume` finishes one{named}")
    if len(tables) > 1:
        across, why_not = _across(tables)
        tables, notes = [*across, *tables], [*notes, *why_not]
    return Findings(runs, groups, tables, source, notes)


def _source(runs: Sequence[Run], metric: str | None) -> tuple[str, bool, list[str]]:
    """Scores of evaluation and of training are never mixed."""
    evaluations = [run.evaluation for run in runs if run.evaluation]
    if evaluations and metric and metric not in METRICS and not any(metric in evaluated_keys(run) for run in runs):
        return "each run's last row of training", False, []
    if runs and len(evaluations) == len(runs):
        counts = " or ".join(map(str, sorted({each["episodes"] for each in evaluations})))
        return f"{counts} fresh episodes with each run's last checkpoint", True, []
    notes = ["Scores come from training. To publish, score fresh episodes: add --evaluate 200."]
    if evaluations:
        notes = [f"Only {len(evaluations)} of {len(runs)} runs are evaluated, so all scores come from training."]
    if any(run.experiment and run.experiment.algorithm.name == "r2d2" for run in runs):
        notes.append(
            "R2D2 trains with random actions and changing weights, so a checkpoint may score far higher or lower."
        )
    return "each run's last training episodes", False, notes


def _row(group: Group, scoring: Scoring) -> Row | None:
    for run in group.counted:
        if run.edited_since and not scoring.is_evaluated:
            keys = ", ".join(run.edited_since)
            run.problem = f"it trained with another {keys} than its config.yaml has; undo the edit, or add --evaluate"
        elif run.last("episodes") == 0 and scoring.score(run) is None:
            run.problem = "no episode ended in training; train for longer, or set env.max_episode_steps"
        elif scoring.score(run) is None:
            run.problem = f"it ended without a value for {scoring.metric}"
    if not (runs := group.counted):
        return None
    steps = None if scoring.threshold is None else [scoring.steps_to_threshold(run) for run in runs]
    return Row([group], [np.array([scoring.score(run) for run in runs])], steps)


def _table(task: str, scoring: Scoring, rows: list[Row]) -> Table:
    rows = sorted(rows, key=lambda row: (-row.iqm.value, row.label))
    family = math.comb(len(rows), 2)
    pairs = list(itertools.combinations(rows, 2) if len(rows) <= _ALL_PAIRS_UP_TO else ((rows[0], y) for y in rows[1:]))
    tests = [statistics.rank_sum(x.scores, y.scores) for x, y in pairs]
    comparisons = []
    for (x, y), test, p in zip(pairs, tests, statistics.holm([test.p for test in tests], family), strict=True):
        verdict = "no difference shown" if test.least_p * family <= LEVEL else TOO_FEW
        if min(x.seeds, y.seeds) < MIN_SEEDS:
            verdict = TOO_FEW
        elif p <= LEVEL:
            above, below = ("better", "worse") if scoring.metric in METRICS else ("higher", "lower")
            verdict = above if test.p_greater < test.p_less else below
        comparisons.append(
            Comparison(x, y, statistics.probability_of_improvement(x.scores, y.scores), test, p, verdict)
        )
    parts = part_notes(rows, scoring.metric in METRICS) if task != ACROSS_TASKS and len(rows) > 1 else []
    return Table(
        task, scoring, rows, comparisons, [*parts, *_notes(rows, comparisons, family), *_run_notes(rows, scoring)]
    )


def _notes(rows: Sequence[Row], comparisons: Sequence[Comparison], family: int) -> list[str]:
    notes = []
    if few := sum(row.seeds < TRUSTED_SEEDS for row in rows):
        notes.append(
            f"Too few seeds in {few} of {len(rows)} groups: with fewer than {TRUSTED_SEEDS} a bootstrap interval is "
            "too narrow, and with one there is none."
        )
    if any(each.verdict == TOO_FEW for each in comparisons):
        tasks = len(rows[0].scores)
        needed = next(
            n for n in itertools.count(MIN_SEEDS) if 2 * family <= LEVEL * math.comb(2 * n * tasks, n * tasks)
        )
        notes.append(f"Too few seeds to conclude anything where the verdict says so: that takes {needed} a group.")
    if len(comparisons) < family:
        notes.append(
            f"Only the best group is compared with the others, but the correction is for all {family:,} pairs."
        )
    if any(row.left_out for row in rows):
        notes.append(
            "Some groups have runs that were left out. If those were the bad ones, the rest flatter the group."
        )
    if distinct(group.get("env_steps") for row in rows for group in row.groups[:1]) > 1:
        notes.append("The groups trained for different numbers of env steps.")
    return notes


def _run_notes(rows: Sequence[Row], scoring: Scoring) -> list[str]:
    runs = [run for row in rows for run in row.runs]
    notes = [GUESSED] if any(map(scoring.is_guessed, runs)) else []
    if counts := [count for run in runs if (count := scoring.episodes_with_a_value(run))]:
        notes.append(
            f"In {len(counts)} runs some episodes gave no {cell(scoring.metric)}; a mean is over as few as "
            f"{min(counts):.0f} episodes."
        )
    if left_out := sorted({name for run in runs for name in run.record.get("task", {}).get("left_out", ())}):
        notes.append(f"The agent did not see these entries of the observation: {cell(', '.join(left_out))}.")
    for run in runs:
        if run.edited:
            notes.append(
                f"{cell(run.name)} changed during training, in {cell(', '.join(run.edited))}; see its run.json."
            )
        if run.edited_since:
            notes.append(
                f"{cell(run.name)} trained with another {cell(', '.join(run.edited_since))} than it is scored on."
            )
        if run.lacks_last_rows:
            notes.append(f"The end of the metrics.jsonl of {cell(run.name)} is lost, so its curve ends early.")
    if any(distinct(run.record.get("packages") for run in row.runs) > 1 for row in rows):
        notes.append("Some runs of one group were trained with different package versions; see their run.json.")
    if len({run.record.get("policy_precision") for run in runs} - {None}) > 1:
        notes.append(
            "Under precision.policy auto, some runs trained in bfloat16 and some in float32; see their run.json."
        )
    if any(distinct(run.precisions for run in row.runs) > 1 for row in rows):
        notes.append("Under precision auto, one group's frozen models ran in several precisions; see their run.json.")
    for name in sorted({name for run in runs for name in run.plug_ins}):
        if distinct(run.plug_ins[name] for run in runs if name in run.plug_ins) > 1:
            notes.append(f"The source of {cell(name)} differs between the runs; see their run.json.")
    if poor := [run for run in runs if run.has_poor_student]:
        notes.append(f"In {len(poor)} runs, such as {cell(poor[0].name)}, a student agrees poorly with its teacher.")
    if drowned := [run for run in runs if run.last("bonus_drowns")]:
        notes.append(f"In {len(drowned)} runs, such as {cell(drowned[0].name)}, the bonus drowned the task's reward.")
    return notes


def _across(tables: Sequence[Table]) -> tuple[list[Table], list[str]]:
    """Only for groups that are on every task, since leaving out a hard one would flatter them."""
    metric, *others = {table.scoring.metric for table in tables}
    if others or metric not in _ON_ONE_SCALE:
        return [], [f"There is no table across tasks, since they do not share one of {' and '.join(_ON_ONE_SCALE)}."]
    rows, lacking = [], []
    for parts in split((row for table in tables for row in table.rows), lambda row: row.label):
        if len(parts) == len(tables) and distinct(part.seeds for part in parts) == 1:
            rows.append(Row([part.groups[0] for part in parts], [part.scores[0] for part in parts]))
        else:
            lacking.append(parts[0].label)
    notes = [f"Not compared across tasks, for lack of the same number of seeds on each: {'; '.join(lacking)}."]
    across = [_table(ACROSS_TASKS, Scoring(metric, tables[0].scoring.is_evaluated, None), rows)] if rows else []
    return across, notes if lacking else []
