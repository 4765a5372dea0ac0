"""A group's learning curve over its seeds."""

from typing import Any

import numpy as np

from helm_rllib.analysis import statistics
from helm_rllib.analysis.report.findings import Findings, Row
from helm_rllib.analysis.report.scores import Scoring

COLUMNS = ("task", "group", "metric", "measured_in", "env_steps", "seeds", "iqm", "low", "high")
_POINTS = 200


def group_curves(row: Row, scoring: Scoring, axis: str, evaluated: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Points [T] and each seed's value there, [seeds, T]. They begin once every seed has a value.

    Evaluations are few, so they keep their own points: the seeds' first ones together, and so on.
    """
    known = []
    for run in row.runs:
        columns = run.evaluations if evaluated else run.columns
        y = scoring.curve(columns)
        known.append((columns[axis][np.isfinite(y)], y[np.isfinite(y)], columns[axis]))
    if not all(len(x) for x, _, _ in known):
        return np.empty(0), np.empty((len(known), 0))
    if evaluated and len({len(x) for x, _, _ in known}) == 1:
        return np.mean([x for x, _, _ in known], axis=0).round(), np.array([y for _, y, _ in known])
    first, last = max(x[0] for x, _, _ in known), max(every[-1] for _, _, every in known)
    points = known[0][0][known[0][0] >= first] if evaluated else np.linspace(first, last, _POINTS)
    return points, np.array([np.interp(points, x, y) for x, y, _ in known])


def curve_rows(findings: Findings) -> list[dict[str, Any]]:
    """The points of the figures against env steps."""
    lines = []
    for table in findings.tasks:
        for row in table.rows:
            for source in ("training", "evaluation"):
                points, curves = group_curves(row, table.scoring, "env_steps", source == "evaluation")
                if not len(points):
                    continue
                band: Any = statistics.iqm_band(curves) if len(curves) > 1 else [[None] * len(points)] * 2
                values = zip(points.round().astype(int), statistics.interquartile_mean(curves.T), *band, strict=True)
                for steps, *estimate in {each[0]: each for each in values}.values():
                    line = (table.task, row.label, table.scoring.metric, source, steps, len(curves), *estimate)
                    lines.append(dict(zip(COLUMNS, line, strict=True)))
    return lines
