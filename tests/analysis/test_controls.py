"""`controls: true` in a sweep, and what `report` says of them."""

import json

import pytest

from helm_rllib.analysis.report.findings import findings_of
from helm_rllib.analysis.report.parts import part_notes
from helm_rllib.analysis.report.runs import find_runs
from helm_rllib.config.grids import load_grid
from helm_rllib.errors import UserError
from helm_rllib.sweeps.summary import plan_text
from tests.analysis.made_up_runs import make_group
from tests.helpers import rows_of, tiny
from tests.sweeps.files import trial_folders, write_sweep

EVERY = ["no memory", "gru", "bag", "random language model", "random encoders", "no bonus"]


@pytest.fixture
def load(tmp_path):
    def run(base, **content):
        (tmp_path / "grid.yaml").write_text(
            json.dumps({"base": base, "controls": True, "grid": {"seed": [0]}} | content)
        )
        return load_grid(tmp_path / "grid.yaml")

    return run


def names(grid):
    return [trial.settings["control"] for trial in grid.trials if "control" in trial.settings]


@pytest.mark.parametrize(
    ("base", "changes", "expected"),
    [
        ("quickstart", {}, EVERY),
        ("quickstart", {"memory.method": "helm"}, [name for name in EVERY if name != "bag"]),
        ("quickstart", {"memory.method": "trail"}, [name for name in EVERY if "language" not in name]),
        ("quickstart", {"memory.method": "tape"}, [name for name in EVERY if "language" not in name]),
        ("quickstart", {"memory.method": "bag"}, ["no memory", "gru", "random encoders", "no bonus"]),
        ("explore", {}, ["no bonus"]),
        ("explore", {"memory.method": "examples.min_gru:MinGRU", "exploration.method": "none"}, ["no memory", "gru"]),
        ("popgym-repeat-first", {}, ["no memory"]),
        ("city-small", {}, ["random encoders"]),
    ],
)
def test_the_controls_that_apply(load, base, changes, expected):
    assert names(load(base, set=changes)) == expected


def test_each_changes_its_part_alone_and_none_runs_twice(load):
    grid = load("quickstart", grid={"seed": [3, 4], "memory.length": [8, 16]})
    assert sorted(names(grid)) == sorted(2 * [*EVERY, "gru", "random language model", "random encoders", "no bonus"])
    assert "24 trials, 20 of them controls" in plan_text(grid)
    subject = grid.trials[0].experiment
    first = {name: next(t.experiment for t in grid.trials if t.settings.get("control") == name) for name in EVERY}
    assert all((each.seed, each.algorithm, each.env) == (3, subject.algorithm, subject.env) for each in first.values())
    assert (first["gru"].memory.length, first["gru"].exploration) == (8, subject.exploration)
    assert first["bag"].memory.image_encoder == first["random language model"].memory.image_encoder == "clip-vit-b-32"
    assert first["random language model"].memory.language_model == "random:distilbert/distilgpt2"
    random = first["random encoders"]
    assert random.memory.image_encoder == random.exploration.image_encoder == "random:clip-vit-b-32"
    assert (first["no bonus"].exploration.method, first["no bonus"].memory) == ("none", subject.memory)


def test_controls_that_differ_are_never_ranked_as_one(load):
    grid = load("p1-miniworld-t-maze", grid={"memory.method": ["helm", "helm_v2", "lstm"]})
    assert names(grid).count("no memory") > 1  # each method has a PPO of its own
    assert len({str(trial.settings) for trial in grid.trials}) == len(grid.trials)


def test_an_lstms_gru_has_its_size(load):
    lstm = {"memory.method": "lstm", "memory.hidden_size": 64, "memory.skip_connection": False}
    gru = next(t.experiment for t in load("explore", set=lstm).trials if t.settings.get("control") == "gru")
    assert (gru.memory.hidden_size, gru.memory.skip_connection) == (64, False)


def test_a_metric_with_no_known_direction_is_said_to_be_raised_or_lowered(tmp_path):
    make_group(tmp_path / "all", [0.1, 0.11, 0.12, 0.13])
    make_group(tmp_path / "plain", [0.8, 0.81, 0.82, 0.83], exploration__method="none")
    rows = findings_of(find_runs([tmp_path]), None, 0.9).tables[0].rows
    assert part_notes(rows, higher_is_better=False)[1].startswith("The bonus is shown to lower the score")


def test_a_student_gets_a_random_teacher(load):
    control = load("explore", set={"exploration.image_encoder": "student:clip-rn50"}).trials[1]
    assert control.experiment.exploration.image_encoder == "student:random:clip-rn50"


def test_what_cannot_be_is_said(load, warnings):
    assert not {"no memory", "gru"} & {*names(load("quickstart", set={"policy.encoder": "none"}))}
    assert "the control 'no memory' is left out" in warnings[0] and "the policy sees nothing" in warnings[0]
    with pytest.raises(UserError, match="would stop the controls"):
        load("quickstart", early_stopping={"method": "asha"})


def test_the_report_in_plain_words(tmp_path):
    def around(score, seeds=5):
        return [score + 0.01 * n for n in range(seeds)]

    make_group(tmp_path / "all", around(0.8))
    make_group(tmp_path / "none", around(0.5), memory__method="none")
    make_group(tmp_path / "random", around(0.805), memory__language_model="random:distilbert/distilgpt2")
    make_group(tmp_path / "plain", around(0.9), exploration__method="none")
    make_group(tmp_path / "gru", around(0.1, 2), memory__method="gru")
    make_group(tmp_path / "no control", around(0.1), memory__method="bag", algorithm__gamma=0.5)
    notes = findings_of(find_runs([tmp_path]), None, 0.9).tables[0].notes
    assert "scores 0.820. By its controls" in notes[0]
    assert notes[1:5] == [  # a clean sweep of 5 against 5 has p = 2 / 252, and there are four controls
        "The memory is shown to matter: the control 'no memory' scores 0.520 (p = 0.032).",
        "There are too few seeds to say whether the kind of memory matters: the control 'gru' scores 0.105 (p = 0.19).",
        "The pretraining of the language model is not shown to matter: the control 'random language model' "
        "scores 0.825 (p = 0.69).",
        "The bonus is shown to do harm: the control 'no bonus' scores 0.920 (p = 0.032).",
    ]
    assert sum("By its controls" in note for note in notes) == 1


@pytest.mark.long
def test_a_sweep_trains_its_controls_and_the_report_finds_each(models, local_ray, cli, tmp_path):
    file = write_sweep(tmp_path, tiny(models, "helm_v2", "lse_ngu"), controls=True, grid={"seed": [0]})
    swept = cli("sweep", file, "--out", tmp_path / "out")
    assert (swept.code, sum(bool(rows_of(run)) for run in trial_folders(tmp_path / "out"))) == (0, 7)
    report = cli("report", tmp_path / "out", "--out", tmp_path / "report").out
    assert all(name in swept.out and f"matters: the control '{name}'" in report for name in EVERY)
