"""Run folders of format 1 open in every release, and its seeded runs repeat.

Release 325201c wrote all files of `format_1`; never change or remake them. The decoders of `ld` and `s_ld` began with
an output layer of zeros, so that their checkpoints compress.
"""

import json

import pytest

import helm_rllib
from helm_rllib.exploration.normalisers import Rolling, WithinBatches
from tests import stored_runs
from tests.helpers import ROOT, record_of, results_of, rows_of
from tests.stored_runs import assert_page, placed, train_on, unpacked

FOLDER = ROOT / "tests/format_1"
RECORDED, SEEDED = (json.loads((FOLDER / f"{name}.json").read_text()) for name in ("recorded", "seeded"))
LOSSES = ("policy_loss", "value_loss", "entropy", "policy_lag")


@pytest.fixture(autouse=True)
def _format_1s_normaliser(monkeypatch):
    """It made a step penalty of a lifelong bonus. With it put back, the records still hold all the rest in place."""
    monkeypatch.setattr(WithinBatches, "add", Rolling.add)


def assert_rows(rows, recorded):
    """Format 1 took the last step of an env that pays at every step for a success."""
    for row, expected in zip(rows, recorded, strict=True):
        wrong = {"bonus_drowns"}  # its rule was wrong
        if row["has_success"] is False:
            assert row["success_rate"] is None
            wrong.add("success_rate")
        stored_runs.assert_rows([row], [{key: expected[key] for key in expected.keys() - wrong}])


def assert_acts_as_recorded(run, cli, recorded):
    result = json.loads(cli("evaluate", run, "--episodes", 40, "--json").out)
    assert_rows([result], [recorded["evaluation"]])
    assert_page(run, cli, recorded["page"])


@pytest.fixture
def run(tmp_path):
    return unpacked(FOLDER, "run", tmp_path)


def test_it_evaluates_and_inspects(run, cli, tmp_path):
    result = json.loads(cli("evaluate", run, "--episodes", 50, "--greedy", "--json").out)
    assert (result["success_rate"], result["env_steps"]) == (1, 4096)
    assert "success after 3 steps" in cli("inspect", run, "--out", tmp_path / "a.html").out


def test_it_reports(run, cli, tmp_path):
    [row] = json.loads(cli("report", run, "--out", tmp_path / "report", "--json").out)["runs"]
    kept = json.loads((run / "evaluation.json").read_text())["success_rate"]
    assert (row["left_out"], row["scored_in"], row["score"]) == (None, "evaluation", kept)


def test_it_resumes_with_what_it_had_learned(run, cli, local_ray):
    before = rows_of(run)
    train_on(run, cli, 512)
    *earlier, _, last = rows_of(run)
    assert earlier == before
    assert (last["env_steps"], record_of(run)["status"]) == (4608, "finished")
    assert last["success_rate"] > 0.9


@pytest.mark.parametrize("name", RECORDED)
def test_each_kind_of_run_acts_and_trains_on_as_recorded(name, cli, tmp_path, local_ray):
    run = unpacked(FOLDER, name, tmp_path)
    assert_acts_as_recorded(run, cli, RECORDED[name])
    before = results_of(run)
    train_on(run, cli, 300)
    assert results_of(run)[: len(before)] == before
    resumed = RECORDED[name]["resumed"]
    if name in ("lstm", "impala"):  # format 1 cut their gradients in the wrong places, so their losses differ now
        resumed = [{key: resumed[0][key] for key in resumed[0].keys() - {"learner_updates", *LOSSES}}]
        assert rows_of(run)[-1]["task_return"] == pytest.approx(RECORDED[name]["resumed"][-1]["task_return"], abs=0.1)
    assert_rows(results_of(run)[len(before) :][: len(resumed)], resumed)
    assert cli("report", run, "--out", tmp_path / "report").code == 0


@pytest.mark.parametrize("name", SEEDED)
def test_a_seeded_run_repeats_the_release(name, cli, tmp_path, local_ray):
    if "s_ld" in name:
        unpacked(FOLDER, "ld", tmp_path)
    (file := tmp_path / "experiment.yaml").write_text(placed(json.dumps(SEEDED[name]["experiment"]), tmp_path))
    run = helm_rllib.train(file, tmp_path / "new")
    assert_rows(results_of(run), SEEDED[name]["rows"])
    assert_acts_as_recorded(run, cli, SEEDED[name])
