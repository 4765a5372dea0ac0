"""The folder that a report is written to."""

import os
from pathlib import Path

from helm_rllib.analysis import page
from helm_rllib.analysis.report import exports, text
from helm_rllib.analysis.report.figures import FIGURES, FORMATS, figure_files
from helm_rllib.analysis.report.findings import Findings
from helm_rllib.errors import UserError
from helm_rllib.storage.files import AGAIN, write_atomically

PAGE = "report.html"
_NAMES = (PAGE, "seeds.csv", "table.tex", *(f"{name}.{suffix}" for name in FIGURES for suffix in FORMATS))


def check_out(out: Path) -> None:
    """An earlier report is replaced, and nothing else is."""
    if (taken := [name for name in _NAMES if os.path.lexists(out / name)]) and not page.is_our_page(out / PAGE):
        raise UserError(f"{out / taken[0]} exists, and is no part of a report; choose another --out")
    page.check_writable(out)


def write_report(findings: Findings, out: Path) -> list[Path]:
    files = figure_files(findings) | {"seeds.csv": exports.as_csv(findings), "table.tex": exports.as_latex(findings)}
    figures = {caption: page.png_uri(files[f"{name}.png"]) for name, caption in FIGURES.items()}
    files[PAGE] = page.render("report.html", findings=findings, text=text, figures=figures)
    page.make_folder(out)
    for name in _NAMES:
        write_atomically(out / name, files[name], AGAIN)
    return [out / name for name in _NAMES]
