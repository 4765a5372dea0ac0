"""A report for other programs: JSON, CSV and LaTeX."""

import textwrap
from typing import Any

from helm_rllib.analysis.report.findings import Comparison, Findings, Row
from helm_rllib.analysis.report.text import models_text, score_cells
from helm_rllib.frozen.sources import labelled
from helm_rllib.tables import csv_bytes

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # each would be read as an argument of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def seed_rows(findings: Findings) -> list[dict[str, Any]]:
    """One for every run. A run that does not count has no score, so no spreadsheet averages it in."""
    group_of = {run: group for group in findings.groups for run in group.runs}
    scorings = {table.task: table.scoring for table in findings.tasks}
    rows = []
    for run in findings.runs:
        group, steps = group_of.get(run), run.last("env_steps")
        scoring = scorings[group.task] if group and not run.problem else None
        rows.append({
            "run": run.name,
            "task": group and group.task,
            "group": group and group.label,
            "seed": run.seed,
            "status": run.status,
            "left_out": run.problem,
            "env_steps": None if steps is None else int(steps),
            "seconds": run.last("seconds"),
            "metric": scoring and scoring.metric,
            "score": scoring and scoring.score(run),
            "scored_in": scoring and ("evaluation" if scoring.is_evaluated else "training"),
            "steps_to_threshold": scoring and scoring.steps_to_threshold(run),
            "models": ", ".join(map(labelled, run.revisions)),
        })  # fmt: skip
    return rows


def _row_json(row: Row) -> dict[str, Any]:
    return {
        "group": row.label,
        "seeds": row.seeds,
        "left_out": row.left_out,
        "iqm": row.iqm._asdict(),
        "median_steps_to_threshold": row.median_steps,
        "reached_threshold": row.reached,
        "models": row.models,
    }


def _comparison_json(each: Comparison) -> dict[str, Any]:
    return {
        "x": each.x.label,
        "y": each.y.label,
        "probability_of_improvement": each.improvement._asdict(),
        "p_greater": each.test.p_greater,
        "p": each.test.p,
        "p_corrected": each.p_corrected,
        "verdict": each.verdict,
    }


def as_json(findings: Findings) -> dict[str, Any]:
    tables = [
        {
            "task": table.task if table in findings.tasks else None,
            "metric": table.scoring.metric,
            "threshold": table.scoring.threshold,
            "groups": [_row_json(row) for row in table.rows],
            "comparisons": [_comparison_json(each) for each in table.comparisons],
            "notes": table.notes,
        }
        for table in findings.tables
    ]
    return {"tables": tables, "runs": seed_rows(findings), "notes": findings.notes}


def as_csv(findings: Findings) -> bytes:
    rows = seed_rows(findings)
    return csv_bytes(list(rows[0]), rows)


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split())).replace("--", "-{}-")


def as_latex(findings: Findings) -> bytes:
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in findings.tables:
        titles, *rows = score_cells(table)
        head = " & ".join(map(_latex_title, titles)) + r" \\"
        body = [" & ".join(map(latex_text, cells)) + r" \\" for cells in rows]
        models = models_text(sorted({name for row in table.rows for name in row.models}))
        caption = f"{table.task}: interquartile mean over seeds, with a 95% bootstrap interval, of {findings.source}."
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{latex_text(' '.join([caption, models, *table.notes]))}}}",
            r"\begin{tabular}{p{0.3\linewidth}" + "r" * (len(titles) - 1) + "}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join([*lines, ""]).encode(errors="backslashreplace")


def _latex_title(title: str) -> str:
    """On several lines if need be, so that the table fits the text width of the article class."""
    lines = [latex_text(line) for line in textwrap.wrap(title, 18)]
    return lines[0] if len(lines) == 1 else r"\shortstack[r]{" + r" \\ ".join(lines) + "}"
