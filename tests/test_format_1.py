"""A run folder of format 1 opens in every release. Never change or remake the files of `format_1`."""

import json
import shutil

import pytest

from tests.helpers import ROOT, record_of, rows_of


@pytest.fixture
def run(tmp_path):
    folder = shutil.copytree(ROOT / "tests/format_1/run", tmp_path / "run")
    for file in (folder / "config.yaml", folder / "run.json"):
        file.write_text(file.read_text().replace("CHECKOUT", str(ROOT)))
    return folder


def test_it_evaluates_and_inspects(run, cli, tmp_path):
    result = json.loads(cli("evaluate", run, "--episodes", 50, "--greedy", "--json").out)
    assert (result["success_rate"], result["env_steps"]) == (1, 4096)
    assert "success after 3 steps" in cli("inspect", run, "--out", tmp_path / "a.html").out


def test_it_reports(run, cli, tmp_path):
    [row] = json.loads(cli("report", run, "--out", tmp_path / "report", "--json").out)["runs"]
    kept = json.loads((run / "evaluation.json").read_text())["success_rate"]
    assert (row["left_out"], row["scored_in"], row["score"]) == (None, "evaluation", kept)


def test_it_resumes_with_what_it_had_learned(run, cli, local_ray):
    before, config = rows_of(run), run / "config.yaml"
    config.write_text(config.read_text().replace("env_steps: 4096", "env_steps: 4608"))
    assert cli("resume", run).code == 0
    *earlier, _, last = rows_of(run)
    assert earlier == before
    assert (last["env_steps"], record_of(run)["status"]) == (4608, "finished")
    assert last["success_rate"] > 0.9
