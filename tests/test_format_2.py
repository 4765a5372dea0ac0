"""Run folders of format 2 open in every release.

Between them, the runs have each kind of state that format 1 lacked. Commit b37af6f wrote them, and each has only its
last checkpoint. Never change or remake the files of `format_2`.
"""

import json
import shutil

import pytest

from tests.helpers import ROOT, results_of, rows_of
from tests.stored_runs import assert_page, assert_rows, train_on, unpacked

FOLDER = ROOT / "tests/format_2"
RECORDED = json.loads((FOLDER / "recorded.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_each_kind_of_run_acts_reports_and_trains_on_as_recorded(name, cli, tmp_path, local_ray):
    run, recorded = unpacked(FOLDER, name, tmp_path), RECORDED[name]
    assert_rows([json.loads(cli("evaluate", run, "--episodes", 40, "--json").out)], [recorded["evaluation"]])
    assert_page(run, cli, recorded["page"])

    [row] = json.loads(cli("report", run, "--out", tmp_path / "report", "--metric", "task_return", "--json").out)[
        "runs"
    ]
    kept = json.loads((run / "evaluation.json").read_text())["task_return"]
    assert (row["left_out"], row["scored_in"], row["score"]) == (None, "evaluation", kept)

    before = results_of(run)
    train_on(run, cli, 200)  # only a second iteration shows the optimisers of the bonus
    assert results_of(run)[: len(before)] == before
    assert_rows(results_of(run)[len(before) :], recorded["resumed"])


def test_a_sweep_reports_and_resumes_its_unfinished_trial(cli, tmp_path, local_ray):
    sweep = unpacked(FOLDER, "sweep", tmp_path)
    trial, control = sorted(sweep.glob("[0-9]*"))
    runs = json.loads(cli("report", sweep, "--out", tmp_path / "report", "--json").out)["runs"]
    assert [(run["left_out"], run["score"]) for run in runs] == [
        (None, pytest.approx(rows_of(each)[-1]["task_return"])) for each in (trial, control)
    ]

    finished, lost = rows_of(trial), results_of(control)
    shutil.rmtree(control)
    assert cli("resume", sweep).code == 0
    assert rows_of(trial) == finished
    assert_rows(results_of(control)[:1], lost[:1])
