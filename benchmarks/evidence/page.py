"""Write the tables of docs/results.md from the runs kept in results/: python -m benchmarks.evidence.page"""

import re
from pathlib import Path

import numpy as np

from benchmarks.evidence import outside, tried
from benchmarks.evidence.markdown import markdown_table
from benchmarks.evidence.rows import Row, tables
from helm_rllib.analysis.report.runs import Run, find_runs
from helm_rllib.analysis.report.scores import Scoring
from helm_rllib.analysis.statistics import iqm

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/results.md"
TRIED = {tried.TABLE: tried.table, outside.TABLE: outside.table}  # the tables whose settings `try` chose
_BLOCK = re.compile(r"(<!-- results/([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_NOT_RUN = "not run"


def _kept(results: Path, names: list[str]) -> list[Run | None]:
    runs = [find_runs([results / name])[0] if (results / name / "run.json").exists() else None for name in names]
    for run in filter(None, runs):
        if run.problem or not run.evaluation:
            raise SystemExit(f"{run.name} is unfinished, damaged or not evaluated; remove it to train it again")
    return runs


def _scoring(row: Row) -> Scoring:
    return Scoring("success_rate", is_evaluated=True, threshold=row.threshold)


def _score(row: Row, run: Run) -> float:
    assert run.evaluation
    return 100 * (_scoring(row).score(run) or 0) if row.metric == "success_rate" else float(run.evaluation[row.metric])


def _steps(row: Row, run: Run) -> str:
    return "never" if (steps := _scoring(row).steps_to_threshold(run)) is None else f"{steps / 1000:.0f}"


def _tuning(row: Row, results: Path) -> str:
    tries = _kept(results, row.tuning_names)
    if not tries or None in tries:
        return ""
    best = row.best([results / name for name in row.tuning_names])
    keys, parts = " and ".join(f"`{key.split('.')[-1]}`" for key in row.choices[0]), []
    for choice, run in zip(row.choices, filter(None, tries), strict=True):
        values = " and ".join(value if isinstance(value, str) else f"{value:g}" for value in choice.values())
        parts.append(f"{f'**{values}**' if choice == best else values} ({_score(row, run):g})")
    return f"{keys} {', '.join(parts)}"


def cells(row: Row, results: Path) -> list[str]:
    """A row that lacks a seed gets no IQM, so that a part never passes for the whole."""
    runs = _kept(results, [row.run_name(seed) for seed in range(row.seeds)])
    summary = "unfinished" if any(runs) else _NOT_RUN
    if all(runs) and len(runs) == 1:
        summary = "one seed"
    elif all(runs):
        value, low, high = iqm([np.array([_score(row, run) for run in filter(None, runs)])])
        summary = f"**{value:.1f}** ({low:.1f} to {high:.1f})"
    scores = ", ".join(f"{_score(row, run):g}" if run else "-" for run in runs) if any(runs) else ""
    steps = ", ".join(_steps(row, run) if run else "-" for run in runs) if any(runs) else ""
    return [f"`{row.name}`", summary, scores, steps, _tuning(row, results)]


def _header(rows: list[Row]) -> list[str]:
    if rows[0].metric == "coverage":
        return ["Row", "IQM, bins (95% interval)", "Each seed, bins"]
    tuning = ["Choices, and their % in tuning"] if any(row.choices for row in rows) else []
    return ["Row", "IQM, % (95% interval)", "Each seed, %", f"Thousand steps to {rows[0].threshold:.0%}", *tuning]


def page() -> str:
    every = tables()

    def filled(block: re.Match[str]) -> str:
        if block[2] in TRIED:
            return block[1] + TRIED[block[2]](ROOT / "results") + block[3]
        rows = every[block[2]]
        header = _header(rows)
        every_line = [cells(row, ROOT / "results")[: len(header)] for row in rows]
        lines = [line for line in every_line if line[1] != _NOT_RUN]
        missing = [line[0] for line in every_line if line[1] == _NOT_RUN]
        return block[1] + markdown_table(header, lines, missing) + block[3]

    return _BLOCK.sub(filled, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
