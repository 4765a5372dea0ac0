import itertools
import json
import shutil

import pytest
import torch

from benchmarks import crafter_score
from benchmarks.evidence import clip_captions, default_sweep, kept, page, rows
from helm_rllib import load_experiment
from helm_rllib.storage.run_folder import RunFolder
from tests.analysis.made_up_runs import make_run
from tests.helpers import ROOT


def test_every_row_loads_and_every_kept_run_is_of_its_row_and_of_its_best_choice():
    results = ROOT / "results"
    expected = {results / default_sweep.TABLE / name: each for name, each in default_sweep.trials().items()}
    expected[results / clip_captions.NAME] = clip_captions.experiment()
    for row in itertools.chain(*rows.tables().values()):
        tries = [results / name for name in row.tuning_names]
        expected |= {
            path: row.experiment(each, rows.TUNING_SEED) for path, each in zip(tries, row.choices, strict=True)
        }
        if all(RunFolder(path).exists() for path in tries):
            expected |= {results / row.run_name(n): row.experiment(row.best(tries), n) for n in range(row.seeds)}
    for record in results.rglob("run.json"):
        if record.parents[1].name not in page.TRIED:
            assert RunFolder(record.parent).experiment() == expected[record.parent]


@pytest.mark.parametrize(
    ("name", "run"), [("memory-gym-mystery-path-grid", "mystery-path-try-0"), ("crafter", "crafter-horizon-0")]
)
def test_a_packaged_benchmark_learns_with_the_settings_of_its_kept_runs(name, run):
    packaged, measured = load_experiment(name), RunFolder(kept.RESULTS / "outside" / run).experiment()
    for part in ("env_steps", "algorithm", "policy", "memory", "exploration", "resources"):
        assert getattr(packaged, part) == getattr(measured, part)
    assert (packaged.env.id, packaged.precision.policy) == (measured.env.id, measured.precision.policy)


def test_the_manual_has_the_tables_of_the_kept_runs():
    text = page.PAGE.read_text()
    assert text == page.page(), "run python -m benchmarks.evidence.page"
    assert all(f"<!-- results/{table} -->" in text for table in [*rows.tables(), *page.TRIED])


def test_a_row_has_an_interval_only_once_it_has_all_its_seeds(tmp_path):
    def keep(name, training, success):
        run = RunFolder(make_run(tmp_path / name, training))
        run.keep_evaluation({"env_steps": 1000, "episodes": 200, "task_return": 0, "success_rate": success})

    row = rows.Row("t", "r", "quickstart", {}, [{"algorithm.gamma": 0.9}, {"algorithm.gamma": 0.5}], 3)
    assert page.cells(row, tmp_path) == ["`r`", "not run", "", "", ""]
    keep("tuning/t/r-0", 0.2, None)
    keep("tuning/t/r-1", 0, 0.25)
    keep("t/r-0", 1, 0.995)
    keep("t/r-2", 0.5, 0.5)
    assert page.cells(row, tmp_path)[1:] == [
        "unfinished",
        "99.5, -, 50",
        "1, -, never",
        "`gamma` 0.9 (0), **0.5** (25)",
    ]
    keep("t/r-1", 0.5, 0.605)
    assert page.cells(row, tmp_path)[1] == "**70.0** (50.0 to 99.5)"
    (tmp_path / "t/r-1/evaluation.json").unlink()
    with pytest.raises(SystemExit, match="not evaluated"):
        page.cells(row, tmp_path)


def test_a_row_is_scored_by_its_tables_metric(tmp_path):
    run = RunFolder(make_run(tmp_path / "t/r-0", 0))
    run.keep_evaluation({"env_steps": 1000, "episodes": 20, "task_return": 0, "success_rate": None, "coverage": 61.5})
    assert page.cells(rows.Row("t", "r", "explore", {}, [], 1, "coverage"), tmp_path)[1:3] == ["one seed", "61.5"]


@pytest.mark.parametrize(("threshold", "steps"), [(0.9, "never"), (0.6, "1")])
def test_a_rows_steps_are_those_to_its_tables_threshold(tmp_path, threshold, steps):
    run = RunFolder(make_run(tmp_path / "t/r-0", 0.7))
    run.keep_evaluation({"env_steps": 1000, "episodes": 20, "task_return": 0, "success_rate": 0.7})
    assert page.cells(rows.Row("t", "r", "explore", {}, [], 1, threshold=threshold), tmp_path)[3] == steps


def test_the_best_choice_on_the_tuning_seed_is_trained_on_the_others(tmp_path):
    started = {}

    def start(experiment, name, episodes):
        started[name] = (experiment.seed, rate := experiment.algorithm.learning_rate)
        outcomes = {(5e-4, 600_000): (0.53, 0.1), (5e-4, 290_000): (0.2, 0.6), (1.5e-3, 290_000): (0.5, 0.5)}
        final, sooner = outcomes[rate, experiment.exploration.decay_steps]
        run = RunFolder(make_run(tmp_path / name, sooner))
        run.keep_evaluation({"env_steps": 1000, "episodes": 9, "task_return": 0, "success_rate": final})
        return lambda: run

    next(row for row in rows.tables()["memory"] if row.name == "none").run(start)
    assert [seed for name, (seed, _) in started.items() if name.startswith("tuning/")] == [100] * 3
    assert [started[f"memory/none-{seed}"] for seed in range(3)] == [(n, 1.5e-3) for n in range(3)]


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


def test_crafters_score_is_of_the_rates_in_all_episodes_within_the_budget(tmp_path, monkeypatch):
    run = RunFolder(make_run(tmp_path / "run", 0, row={"episodes": 5}))
    counts = [(100, 7, 0), (100, 1, 0), (500, 0, 0), (900, 2, 1), (1000, 1, 1)]
    episodes = [{"env_steps": n, "achievements.wood": wood, "achievements.iron": iron} for n, wood, iron in counts]
    run.append_episodes(episodes[1:])
    with pytest.raises(SystemExit, match="lacks episodes"):
        crafter_score.rates(run)
    run.append_episodes(episodes[:1])
    with pytest.raises(SystemExit, match="has fewer"):
        crafter_score.rates(run)
    monkeypatch.setattr(crafter_score, "BUDGET", 900)
    assert crafter_score.rates(run) == {"wood": 75, "iron": 25}
    assert crafter_score.score({"wood": 99, "iron": 0}) == pytest.approx(9)


def test_clip_names_a_kind_where_it_stands_out_whatever_the_frames_and_the_prompts_levels():
    shown = torch.zeros(40, 4, dtype=torch.bool)
    shown[[3, 11, 20, 39], [0, 1, 2, 3]] = True
    cosines = 0.05 * shown + torch.linspace(0, 0.3, 40)[:, None] + torch.tensor([0.2, 0, 0.1, 0.3])
    assert torch.equal(clip_captions.named(cosines), shown)
