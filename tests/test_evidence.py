import json
import shutil

import pytest

from benchmarks.evidence import kept, rows
from helm_rllib import load_experiment
from helm_rllib.agent.run_folder import RunFolder
from tests.analysis.made_up_runs import make_run
from tests.helpers import ROOT


def test_every_row_loads_and_every_kept_run_is_of_its_row():
    expected = {
        f"{row.table}/{row.name}-{seed}": [row.experiment(choice, seed) for choice in row.choices or [{}]]
        for table in rows.tables().values()
        for row in table
        for seed in range(row.seeds)
    }
    for config in ROOT.glob("results/*/*/config.yaml"):
        assert load_experiment(config) in expected[f"{config.parents[1].name}/{config.parent.name}"]
    assert len(expected) == 27 + 6 + 18


def test_the_best_choice_on_the_tuning_seed_is_trained_on_the_others(tmp_path):
    started = {}

    def start(experiment, name):
        started[name] = (experiment.seed, rate := experiment.algorithm.learning_rate)
        final, sooner = {1e-4: (0.5, 0.9), 3e-4: (0.8, 0.1), 1e-3: (0.8, 0.2)}[rate]
        run = RunFolder(make_run(tmp_path / name, sooner))
        run.keep_evaluation({"env_steps": 1000, "episodes": 9, "task_return": 0, "success_rate": final})
        return lambda: run

    next(row for row in rows.tables()["memory"] if row.name == "none").run(start)
    assert [seed for name, (seed, _) in started.items() if name.startswith("tuning/")] == [100] * 3
    assert [started[f"memory/none-{seed}"] for seed in range(3)] == [(0, 1e-3), (1, 1e-3), (2, 1e-3)]


def test_a_kept_run_is_enough_for_a_report_and_is_not_trained_again(run_copy, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(kept, "_run", lambda _, *arguments: cli(*arguments).out)
    experiment = RunFolder(run_copy).experiment()
    evaluation = kept.kept_run(experiment, run_copy, tmp_path / "kept").evaluation()
    shutil.rmtree(run_copy)
    kept.kept_run(experiment, run_copy, tmp_path / "kept")
    assert not run_copy.exists()
    [row] = json.loads(cli("report", tmp_path / "kept", "--out", tmp_path / "report", "--json").out)["runs"]
    assert (row["scored_in"], row["score"]) == ("evaluation", evaluation["success_rate"])
    with pytest.raises(SystemExit, match="other settings"):
        kept.kept_run(load_experiment(experiment, {"seed": 5}), run_copy, tmp_path / "kept")
