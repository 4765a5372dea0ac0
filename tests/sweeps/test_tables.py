import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from helm_rllib import load_experiment
from helm_rllib.config.grids import SweepOptions, Trial, load_grid
from helm_rllib.launch.capacity import fits
from helm_rllib.launch.demands import Demand
from helm_rllib.sweeps.early_stopping import ResumableASHA
from helm_rllib.sweeps.manifest import Manifest
from helm_rllib.sweeps.store import Store
from helm_rllib.sweeps.summary import Result, ranking_text
from tests.helpers import ROOT


def test_the_ranking_groups_seeds_and_never_averages_in_a_failure():
    def result(label, seed, status, score):
        trial = Trial("name", {"memory.label": label, "seed": seed}, load_experiment("quickstart"))
        return Result(trial, status, {"task_return": score, "success_rate": None}, ["facebook/dinov2-small"])

    scores = [("a", "finished", 1), ("a", "finished", 3), ("b\n", "finished", 5), ("b\n", "finished", 5)]
    scores += [("c", "finished", 9), ("c", "failed", 0), ("d", "failed", 7)]
    text = ranking_text([result(label, n, *rest) for n, (label, *rest) in enumerate(scores)], "task_return")
    assert [" ".join(line.split()) for line in text.splitlines()[1:5]] == [
        '1 "b\\n" 5 +- 0 - 2 finished',
        "2 a 2 +- 1.4 - 2 finished",
        "3 c 9 - 1 finished, 1 failed",
        "- d - - 1 failed",
    ]
    assert "facebook/dinov2-small" in text and "agrees poorly" not in text
    poor = replace(result("a", 0, "finished", 1), has_poor_student=True)
    assert "In 1 trials, such as name, a student agrees poorly" in ranking_text([poor], "task_return")


def test_each_env_of_a_grid_is_a_task_and_its_own_metric_can_rank_it(tmp_path):
    (file := tmp_path / "grid.yaml").write_text(
        "base: doorkey\nset: {env.metrics: [got]}\nmetric: got.wood\ngrid:\n"
        "  env.kwargs: [{a: !!python/tuple [1]}, {a: {1: .inf}}]\n"
        "  env.wrappers: [[], ['a:B']]\n  algorithm.gamma: [0.5, 0.9]"
    )
    grid = load_grid(file)
    results = [Result(trial, "finished", {"task_return": -n, "got.wood": n}) for n, trial in enumerate(grid.trials)]
    lines = ranking_text(results, grid.options.metric).splitlines()[1:9]
    assert [(line[0], line.split()[-3]) for line in lines] == list(zip("12121212", "10325476", strict=True))
    Manifest(grid.trials, grid.options).save(store := Store(str(tmp_path)))
    assert [trial.experiment for trial in Manifest.load(store).trials] == [trial.experiment for trial in grid.trials]
    file.write_text(file.read_text().replace("got.wood", "gto"))
    with pytest.raises(ValueError, match="line 3: metric is 'gto'"):
        load_grid(file)


def test_a_seed_whose_episodes_all_timed_out_counts_as_failing():
    trials = [Trial("name", {"seed": seed}, load_experiment("quickstart")) for seed in range(2)]
    rows = [{"task_return": 1.0, "success_rate": 1.0}, {"task_return": 0.0, "success_rate": None}]
    text = ranking_text([Result(t, "finished", row) for t, row in zip(trials, rows, strict=True)], "success_rate")
    assert " ".join(text.splitlines()[1].split()) == "1 0.5 +- 0.71 0.5 +- 0.71 2 finished"


def test_tasks_are_ranked_apart_and_then_pooled_by_their_normalised_returns():
    def results(base, method, *scores, status="finished"):
        experiment = load_experiment(base, {"memory.method": method})
        for seed, score in enumerate(scores):
            trial = Trial("name", {"base": base, "memory.method": method, "seed": seed}, experiment)
            low, high = experiment.env.return_range
            yield Result(trial, status, {"task_return": score, "normalised_return": (score - low) / (high - low)})

    objects, maze = "p1-miniworld-pickup-objects", "p1-miniworld-maze"
    text = ranking_text(
        [
            *results(objects, "lstm", 1, 2),
            *results(objects, "helm", 4, 5),
            *results(objects, "none", 5),
            *results(maze, "lstm", 0.9, 1.0),
            *results(maze, "helm", 0.0, 0.1),
            *results(maze, "none", 1.0, status="failed"),
        ],
        "task_return",
    )
    lines = [line.split() for line in text.splitlines()]
    assert [(line[0], line[2]) for line in lines[1:7]] == list(
        zip("12312-", ["none", "helm", "lstm", "lstm", "helm", "none"], strict=True)
    )
    start = lines.index(["memory.method", "normalised_return", "trials"])
    assert [line[:2] for line in lines[start + 1 : start + 4]] == [["lstm", "0.65"], ["helm", "0.45"], ["none", "-"]]


def test_the_script_lists_its_default_grid_without_ray(tmp_path):
    command = [sys.executable, "-X", "importtime", ROOT / "tune/sweep.py", "--dry-run"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "0_memory.method=helm_v2_seed=0  160,000    1 CPU" in result.stdout
    assert "4 trials; all at once they would need 4 CPU" in result.stdout
    assert "1 x pool replica (0 CPU), or (0.5 GPU) if there is a GPU" in result.stdout
    assert " ray\n" not in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("demands", "expected"),
    [
        ([Demand("", 4, {"CPU": 1})], True),
        ([Demand("", 1, {"CPU": 3})], False),
        ([Demand("", 10, {"GPU": 0.1}), Demand("", 2, {"CPU": 2})], True),
        ([Demand("", 2, {"GPU": 0.6})], False),
        ([Demand("", 1, {"GPU": 0.5}, on_driver_node=True)], False),
        ([Demand("", 1, {"special": 1})], False),
    ],
)
def test_what_fits_on_two_nodes(demands, expected):
    assert fits(demands, {"head": {"CPU": 2}, "worker": {"CPU": 2, "GPU": 1}}, "head") == expected


def test_asha_remembers_an_earlier_attempt_and_never_stops_a_trial_at_its_end():
    def decision(name, env_steps, score):
        trial = SimpleNamespace(config={"trial": name})
        return scheduler.on_trial_result(None, trial, {"env_steps": env_steps, "task_return": score})

    options = SweepOptions(early_stopping={"method": "asha", "grace_steps": 100})
    earlier = {"good": [{"env_steps": 110, "task_return": 5.0}]}
    changes = {"good": {}, "bad": {}, "short": {"env_steps": 100}, "slow": {}, "hard": {"env.kwargs.size": 99}}
    trials = [Trial(name, {}, load_experiment("quickstart", {"env_steps": 400} | x)) for name, x in changes.items()]
    scheduler = ResumableASHA(options, trials, earlier)
    assert decision("hard", 105, 0.0) == "CONTINUE"  # it is of another task
    assert decision("bad", 50, 0.0) == decision("slow", 120, None) == decision("short", 105, 0.0) == "CONTINUE"
    assert decision("bad", 105, 0.0) == "STOP"
    assert decision("good", 120, -1.0) == "CONTINUE"  # it has passed this rung already
