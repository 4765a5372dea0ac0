"""A report's tables as cells of text, and those for a terminal."""

from helm_rllib.analysis.report.findings import Findings, Row, Table
from helm_rllib.analysis.report.groups import differing_keys
from helm_rllib.analysis.statistics import Estimate
from helm_rllib.tables import cell, number_text, table

Cells = list[list[str]]  # the first row is the head


def estimate_text(estimate: Estimate) -> str:
    value, low, high = (None if x is None else number_text(x) for x in estimate)
    return f"{value}" if low is None else f"{value} [{low}, {high}]"


def _steps_text(row: Row) -> str:
    median = "not reached" if row.median_steps is None else f"{row.median_steps:,}"
    return f"{median} ({row.reached} of {row.seeds})"


def score_cells(each: Table) -> Cells:
    threshold = each.scoring.threshold
    cells = [["Group", "Seeds", f"{cell(each.scoring.metric)}: IQM [95%]"]]
    cells[0] += [] if threshold is None else [f"Median env steps to {100 * threshold:g}% success"]
    for row in each.rows:
        seeds = f"{row.seeds}" + f" ({row.left_out} left out)" * bool(row.left_out)
        cells.append([row.label, seeds, estimate_text(row.iqm), *([] if threshold is None else [_steps_text(row)])])
    return cells


def comparison_cells(each: Table) -> Cells:
    return [
        ["X", "Y", "P(X > Y) [95%]", "p", "Corrected p", "X is"],
        *(
            [c.x.label, c.y.label, estimate_text(c.improvement), f"{c.test.p:.2g}", f"{c.p_corrected:.2g}", c.verdict]
            for c in each.comparisons
        ),
    ]


def difference_cells(each: Table) -> Cells:
    """Every setting that differs, since a group's name has only as many as tell it apart."""
    groups = [group for row in each.rows for group in row.groups]
    keys = [key for key in differing_keys(groups) if not key.startswith("env.")]
    if len(groups) > len(each.rows):
        return [["Settings that differ between the groups or their tasks"], *([key] for key in keys)]
    return [
        ["Group", *keys, "Frozen models"],
        *(
            [row.label, *(cell(row.groups[0].settings.get(key, "-")) for key in keys), ", ".join(row.models) or "none"]
            for row in each.rows
        ),
    ]


def left_out_cells(findings: Findings) -> Cells:
    return [["Run", "Why"], *([cell(run.name), cell(run.problem)] for run in findings.left_out)]


def models_text(models: list[str]) -> str:
    return f"Frozen models: {', '.join(models) or 'none'}."


def terminal_text(findings: Findings) -> str:
    lines = []
    for each in findings.tables:
        lines += [each.task, *table(score_cells(each)), ""]
        lines += [*table(comparison_cells(each)), ""] if each.comparisons else []
        lines += [*each.notes, ""] if each.notes else []
    if findings.left_out:
        lines += [
            f"Left out: {len(findings.left_out)} of {len(findings.runs)} runs",
            *table(left_out_cells(findings)),
            "",
        ]
    return "\n".join([*lines, f"Scores are from {findings.source}.", *findings.notes, models_text(findings.models)])
