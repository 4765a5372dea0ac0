"""The folder that a report is written to."""

import os
from pathlib import Path

from helm_rllib.analysis import page
from helm_rllib.analysis.report import curves, exports, text
from helm_rllib.analysis.report.figures import FIGURES, FORMATS, figure_files
from helm_rllib.analysis.report.findings import Findings
from helm_rllib.errors import UserError
from helm_rllib.storage.files import AGAIN, write_atomically
from helm_rllib.tables import csv_bytes

PAGE = "report.html"
_NAMES = (PAGE, "seeds.csv", "curves.csv", "table.tex", *(f"{name}.{suffix}" for name in FIGURES for suffix in FORMATS))


def check_out(out: Path) -> None:
    """An earlier report is replaced, and nothing else is."""
    if (taken := [name for name in _NAMES if os.path.lexists(out / name)]) and not page.is_our_page(out / PAGE):
        raise UserError(f"{out / taken[0]} exists, and is no part of a report; choose another --out")
    page.check_writable(out)


def write_report(findings: Findings, out: Path) -> list[Path]:
    files = figure_files(findings) | {"seeds.csv": exports.as_csv(findings), "table.tex": exports.as_latex(findings)}
    files["curves.csv"] = csv_bytes(curves.COLUMNS, curves.curve_rows(findings))
    figures = {
        caption: page.png_uri(files[f"{name}.png"]) for name, caption in FIGURES.items() if f"{name}.png" in files
    }
    files[PAGE] = page.render("report.html", findings=findings, text=text, figures=figures)
    page.make_folder(out)
    for name in _NAMES:
        if name in files:
            write_atomically(out / name, files[name], AGAIN)
        else:
            (out / name).unlink(missing_ok=True)  # an earlier report's
    return [out / name for name in _NAMES if name in files]
