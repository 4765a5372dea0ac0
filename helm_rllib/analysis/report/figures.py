"""A report's figures. A group has one colour in all of them."""

import io
import itertools
import math
import textwrap
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from helm_rllib.analysis import statistics
from helm_rllib.analysis.report.curves import group_curves
from helm_rllib.analysis.report.findings import Findings, Row, Table
from helm_rllib.analysis.report.text import models_text

FIGURES = {
    "curves-steps": "Training against env steps: the IQM over seeds, with a 95% interval at each point.",
    "curves-time": "The same against wall time. A run that has ended keeps its last value.",
    "curves-evaluation": "Fresh episodes, played during training: the IQM over seeds, with a 95% interval.",
    "scores": "Final scores: each seed, and the IQM with its 95% interval.",
}
FORMATS = ("png", "pdf")
_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#8c6d31",
    "#7f7f7f",
    "#6a3d9a",
)
_MAX_PANELS = 16
_RATE_LIMITS = (-0.02, 1.02)  # the whole range, so that a small difference looks small
# Users' text is never mathematics, and publishers refuse Type 3 fonts.
_STYLE = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _drawable(findings: Findings) -> list[str]:
    curves = (group_curves(row, each.scoring, "env_steps", True) for each in findings.tasks for row in each.rows)
    has_evaluations = any(len(points) for points, _ in curves)
    return [name for name in FIGURES if findings.tables and (has_evaluations or name != "curves-evaluation")]


def figure_files(findings: Findings) -> dict[str, bytes]:
    files = {}
    with matplotlib.rc_context(matplotlib.rcParamsDefault | _STYLE):  # type: ignore[arg-type]
        for name in _drawable(findings):
            figure = _figure(findings, name)
            for suffix in FORMATS:
                undated = {"CreationDate": None} if suffix == "pdf" else {}
                figure.savefig(content := io.BytesIO(), format=suffix, dpi=130, metadata=undated)
                figure.set_layout_engine("none")  # it is laid out now
                files[f"{name}.{suffix}"] = content.getvalue()
    return files


def _figure(findings: Findings, name: str) -> Figure:
    every = findings.tables if name == "scores" else findings.tasks
    tables, by_rank = every[:_MAX_PANELS], itertools.zip_longest(*(table.rows for table in findings.tables))
    labels = list(dict.fromkeys(row.label for rank in by_rank for row in rank if row))
    colours = dict(zip(labels, _COLOURS, strict=False))
    shown = [row for table in tables for row in table.rows if row.label in colours]
    remarks = [models_text(sorted({model for row in shown for model in row.models}))]
    remarks += [f"Scores are from {findings.source}."] * (name == "scores")
    remarks += [f"Only the best {len(colours)} of {len(labels)} groups are drawn."] * (len(labels) > len(colours))
    remarks += [f"Only the first {len(tables)} of {len(every)} panels are drawn."] * (len(every) > len(tables))

    columns = min(len(tables), 2 if len(tables) == 4 else 3 if len(tables) < 10 else 4)
    rows, width = math.ceil(len(tables) / columns), max(7.0, 3.6 * columns)
    remark = textwrap.fill(" ".join(remarks), int(16 * width))
    seeds = {label: sorted({row.seeds for row in shown if row.label == label}) for label in colours}
    legend = {
        textwrap.fill(f"{label} (n = {', '.join(map(str, seeds[label]))})", int(13 * width)): colour
        for label, colour in colours.items()
        if seeds[label]
    }
    lines = "\n".join([remark, *legend]).count("\n") + 1
    figure = Figure(figsize=(width, 3 * rows + 0.2 * lines + 0.2), layout="constrained")
    for number, table in enumerate(tables, start=1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(textwrap.fill(table.task, int(11 * width / columns), max_lines=3), fontsize="medium")
        coloured = [(row, colours[row.label]) for row in table.rows if row.label in colours]
        if name == "scores":
            _draw_scores(axes, table, coloured)
        else:
            _draw_curves(
                axes, table, coloured, "seconds" if name == "curves-time" else "env_steps", name == "curves-evaluation"
            )
    handles = [Line2D([], [], color=colour, linewidth=3) for colour in legend.values()]
    figure.legend(handles, legend, loc="outside lower left", frameon=False)
    figure.suptitle(remark, fontsize="small", color="0.3")
    return figure


def _draw_curves(axes: Axes, table: Table, rows: Sequence[tuple[Row, str]], axis: str, evaluated: bool) -> None:
    for row, colour in rows:
        points, curves = group_curves(row, table.scoring, axis, evaluated)
        points = points / (60 if axis == "seconds" else 1)
        style = ".-" if evaluated else "o" if len(np.unique(points)) == 1 else "-"
        axes.plot(points, statistics.interquartile_mean(curves.T), style, color=colour, linewidth=1.3)
        if len(curves) > 1 and len(points):
            axes.fill_between(points, *statistics.iqm_band(curves), color=colour, alpha=0.18, linewidth=0)
    axes.set(xlabel="minutes of training" if axis == "seconds" else "env steps", xlim=(0, None))
    axes.set_ylabel(f"{table.scoring.metric} in {'evaluation' if evaluated else 'training'}")
    if axis == "env_steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if table.scoring.metric == "success_rate":
        axes.set_ylim(_RATE_LIMITS)


def _draw_scores(axes: Axes, table: Table, rows: Sequence[tuple[Row, str]]) -> None:
    for place, (row, colour) in enumerate(rows):
        scores = np.concatenate(row.scores)
        if row.iqm.low is not None and row.iqm.high is not None:
            axes.barh(place, row.iqm.high - row.iqm.low, 0.6, row.iqm.low, color=colour, alpha=0.3)
        axes.vlines(row.iqm.value, place - 0.3, place + 0.3, color=colour, linewidth=2.5)
        axes.plot(scores, place + np.linspace(-0.2, 0.2, len(scores) + 2)[1:-1], ".", color=colour, markersize=5)
    axes.use_sticky_edges = False
    axes.set(xlabel=table.scoring.metric, yticks=[], ylim=(max(len(rows), 1) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=6)
    if table.scoring.metric == "success_rate":
        axes.set_xlim(_RATE_LIMITS)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
