"""Run folders that a release wrote, and the checks that they still do what it recorded."""

import json
import re
import shutil
import tarfile

import pytest

from tests.helpers import ROOT, rows_of

CLOSE = {"rel": 5e-3, "abs": 2e-4}  # processors round differently


def placed(text, runs):
    return text.replace("CHECKOUT", str(ROOT)).replace("RUNS", str(runs))


def unpacked(folder, name, runs):
    if (folder / name).is_dir():
        shutil.copytree(folder / name, runs / name)
    else:
        with tarfile.open(folder / f"{name}.tar.xz") as archive:
            archive.extractall(runs, filter="data")
    for pattern in ("config.yaml", "*.json"):
        for file in (runs / name).rglob(pattern):
            file.write_text(placed(file.read_text(), runs))
    return runs / name


def train_on(run, cli, steps):
    config = run / "config.yaml"
    config.write_text(
        re.sub(r"env_steps: \d+", f"env_steps: {rows_of(run)[-1]['env_steps'] + steps}", config.read_text())
    )
    result = cli("resume", run)
    assert result.code == 0, result.err


def assert_rows(rows, recorded):
    """A later release may log more."""
    for row, expected in zip(rows, recorded, strict=True):
        close = {key: value if value is None else pytest.approx(value, **CLOSE) for key, value in expected.items()}
        assert {key: row[key] for key in expected} == close


def shown_by_inspect(run, cli):
    page = run.with_name("page.html")
    assert cli("inspect", run, "--out", page, "--seed", 1, "--max-steps", 6).code == 0
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page.read_text(), re.DOTALL)[1])


def assert_page(run, cli, recorded):
    shown = shown_by_inspect(run, cli)
    for name in ("probabilities", "values"):
        assert shown[name] == [pytest.approx(step, rel=5e-3, abs=2e-3) for step in recorded[name]]
    assert (shown["novelty"] or {"bonus": {}})["bonus"] == pytest.approx(recorded["bonus"], rel=2e-2, abs=2e-3)
