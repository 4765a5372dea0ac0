import re

import pytest

from helm_rllib import load_experiment
from helm_rllib.config.grids import load_grid
from helm_rllib.errors import UserError
from tests.helpers import ROOT


@pytest.fixture
def load(tmp_path):
    def run(text, base="quickstart"):
        (tmp_path / "grid.yaml").write_text(f"base: {base}\n{text}", encoding="utf-16")
        return load_grid(tmp_path / "grid.yaml")

    return run


def test_each_trial_is_the_experiment_that_set_would_give(load):
    grid = load("set: {env_steps: 2M}\ngrid: {memory: {method: [HELMv2, lstm]}, algorithm.learning_rate: [3e-4, 1e-4]}")
    overrides = {"env_steps": "2M", "memory.method": "lstm", "algorithm.learning_rate": 1e-4}
    assert grid.trials[3].experiment.memory == load_experiment("quickstart", overrides).memory
    assert [trial.experiment.algorithm.learning_rate for trial in grid.trials] == [3e-4, 1e-4] * 2
    assert grid.trials[0].name == "0_memory.method=helm_v2_algorithm.learning_rate=0.0003"


@pytest.mark.parametrize(
    ("text", "trials"),
    [
        ("grid: {memory.method: [helm_v2, none], memory.length: [4, 8, 12]}", 4),
        ("grid: {memory.method: [helm_v2, lstm], precision.language_model: [int8, float32]}", 3),
        ("set: {memory.method: none}\ngrid: {exploration.method: [none, lse_ngu], resources.pool.replicas: [1, 2]}", 3),
        (
            "set: {exploration.method: none}\ngrid: {memory.method: [helm, shelm], precision.encoder: [int8, float32]}",
            3,
        ),
        ("grid: {memory.method: [helm, helm_v2], memory.inverse_temperature: [100, 500]}", 3),
        ("grid: {exploration.lifelong_factor: [true, false], exploration.learning_rate: [1e-3, 1e-4]}", 3),
        ("set: {algorithm.name: r2d2}\ngrid: {memory.method: [lstm, none], algorithm.burn_in: [2, 4]}", 3),
        ("set: {memory.hidden_size: 8}\ngrid: {memory.method: [lstm, none]}", 2),
        ("grid: {env_steps: [2M, 2e6], seed: [0,1]}", 2),
        ("grid: {memory: [{method: lstm, hidden_size: 8}, {method: none}]}", 2),
    ],
)
def test_trials_that_differ_only_in_an_unused_setting_run_once(load, text, trials):
    assert len(load(text).trials) == trials


def test_a_trial_is_not_named_for_a_setting_that_it_does_not_use(load):
    trials = load("grid: {memory.method: [none, lstm], memory.length: [4, 8]}").trials
    assert trials[0].settings == {"memory.method": "none"}


def test_names_are_plain_whatever_the_values(load):
    trials = load('grid: {env.kwargs.label: ["../..", "a b;$(x)", "=1+1", "' + "x" * 400 + '"]}').trials
    assert all(re.fullmatch(r"\d_[\w.=-]{1,99}", trial.name) for trial in trials)
    assert trials[1].experiment.env.kwargs == {"label": "a b;$(x)"}


def test_the_base_is_found_beside_the_sweep(load, tmp_path):
    (tmp_path / "mine.yaml").write_text("env: {id: Mine-v0}")
    assert load("grid: {seed: [1]}", base="mine.yaml").trials[0].experiment.env.id == "Mine-v0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gird: {seed: [0]}", "did you mean grid?"),
        ("grid:", "the grid is empty"),
        ("grid: {seed: 3}", "needs a list"),
        ("grid: {seed: []}", "needs a list"),
        ("grid: {seed: [0, 1, 0]}", "twice"),
        ("grid: {algorithm.gamma: [0,9, 0,99]}", "comma"),
        ("grid: {algorithm.gamma: [0.9, 0.99, 1.01]}", "algorithm.gamma is 1.01"),
        ("grid: {memory.lenght: [4]}", "did you mean memory.length?"),
        ("grid: {memory.method: [helm_v2, none], memory.hidden_size: [4]}", "no trial's method has the key"),
        ("set: {seed: 1}\ngrid: {seed: [0]}", "both `set` and `grid`"),
        ("grid: {seed: [0]}\nearly_stopping: {grace_steps: 5}", "add method: asha"),
        ("grid: {seed: [0]}\nearly_stopping: {method: ASHA, grace_steps: 1M}", "nothing could stop"),
        ("grid:\n" + "".join(f"  env.kwargs.k{n}: [0, 1]\n" for n in range(60)), "the limit is 10,000"),
    ],
    ids=lambda value: value[:40],
)
def test_mistakes_name_their_cause(load, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(text)


def test_a_sweep_and_an_experiment_are_not_taken_for_each_other():
    with pytest.raises(UserError, match="helm-rllib train"):
        load_grid(ROOT / "helm_rllib/experiments/quickstart.yaml")
    with pytest.raises(UserError, match="helm-rllib sweep"):
        load_experiment(ROOT / "tune/sweeps/default.yaml")


def test_several_bases_are_an_axis_and_each_keeps_its_tuning(load):
    trials = load("grid: {memory.method: [helm, lstm]}", base="[p1-minigrid-doorkey-*, p1-memory]").trials
    assert trials[5].settings == {"base": "p1-memory", "memory.method": "lstm"}
    assert [trial.experiment.algorithm.learning_rate for trial in trials] == [1e-4, 3e-4, 3e-4, 5e-5, 1e-4, 5e-5]
    for base, message in [
        ("p3-*", "no packaged experiment matches"),
        ("[]", "at least one"),
        ("[p1-*, p1-memory]", "twice"),
    ]:
        with pytest.raises(UserError, match=message):
            load("grid: {seed: [0]}", base=f'"{base}"' if base.startswith("p") else base)


TRIALS = {
    "city-small": 4 * 3,
    "default": 4,
    "p1-encoders": 4 * 30,
    "p1-grid": 15 * 3 * 48,
    "p1-grid-helm": 15 * 4 * 48,
    "p1-memory": 7 * 30,
    "p1-minigrid": 6 * 9 * 30,
    "p1-miniworld": 8 * 9 * 30,
    "p2-city": 6 * 5,
    "p2-playroom-ngu": 3 * 4 * 5,
    "p2-playroom-rnd": 3 * 3 * 5,
    "playroom-small": 3 * 7,
}


@pytest.mark.parametrize("file", sorted(ROOT.glob("tune/sweeps/*.yaml")), ids=lambda path: path.name)
def test_the_shipped_sweeps_are_valid(file):
    assert len(load_grid(file).trials) == TRIALS[file.stem]


def test_a_grid_for_the_former_quickstart_has_it_as_the_base_of_every_trial(tmp_path, caplog):
    grid = "grid: {exploration.method: [lse_ngu, none], exploration.neighbours: [3, 5], memory.image_size: [112, 224]}"
    trials = {}
    for base in ("quickstart", "memory-s11"):
        (tmp_path / "sweep.yaml").write_text(f"base: {base}\n{grid}")
        trials[base] = load_grid(tmp_path / "sweep.yaml").trials
    assert trials["quickstart"] == trials["memory-s11"]
    assert len(trials["quickstart"]) == 6
    assert caplog.text.count("this is memory-s11") == 1
