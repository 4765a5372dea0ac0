import pytest

from helm_rllib import load_experiment
from helm_rllib.config.memory_paper import memory_paper_summaries
from helm_rllib.config.variants import VARIANTS
from helm_rllib.errors import UserError


def tuning(experiment):
    ppo = experiment.algorithm
    return ppo.learning_rate, ppo.entropy_coefficient, ppo.final_entropy_coefficient, ppo.rollout_length


def test_every_task_has_every_method_with_the_papers_models_and_lengths():
    lengths = [load_experiment(name).memory.length for name in memory_paper_summaries()]
    assert lengths == [16, 256, 256, 64, 256, 512, 256, 64, 256, 256, 512, 256, 32, 256, 256]  # P1's table 7
    for name in memory_paper_summaries():
        for method in VARIANTS["memory"][1]:
            experiment = load_experiment(name, {"memory.method": method})
            assert experiment.env_steps == (2_000_000 if name == "p1-memory" else 500_000)
            assert (experiment.resources.envs, experiment.algorithm.reward_clip) == (16, 1)
            assert getattr(experiment.memory, "language_model", "transfo-xl-wt103") == "transfo-xl-wt103"
            encoder = "clip-vit-b-16" if method == "shelm" else "clip-rn50"
            assert getattr(experiment.memory, "image_encoder", encoder) == encoder


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("HELMv2", (3e-4, 0.05, 1e-4, 128)),
        ("shelm", (3e-4, 0.05, 1e-4, 128)),
        ("lstm", (5e-5, 0.05, 1e-4, 64)),
        ("none", (5e-5, 0.05, 1e-4, 256)),
    ],
)
def test_a_method_brings_its_own_tuning(method, expected):
    assert tuning(load_experiment("p1-minigrid-red-blue-doors", {"memory": {"method": method}})) == expected


def test_the_lstm_has_its_own_network_and_unrolls_over_the_rollout():
    experiment = load_experiment("p1-memory", {"memory.method": "lstm", "algorithm.rollout_length": 32})
    assert (experiment.policy.encoder, experiment.memory.length, experiment.memory.skip_connection) == (
        "helm_small_cnn",
        32,
        False,
    )


def test_a_return_range_holds_for_the_stock_task_only():
    name = "p1-miniworld-pickup-objects"
    assert load_experiment(name).env.return_range == [0, 5]
    assert load_experiment(name, {"env.kwargs.num_objs": 9}).env.return_range is None
    assert load_experiment(name, {"env.kwargs.num_objs": 9, "env.return_range": [0, 9]}).env.return_range == [0, 9]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"memory.method": "helm3"}, "did you mean helm"),
        ({"memory.inverse_temperature": 5}, "does not apply to memory.method helm_v2"),
        ({"memory.method": "helm", "memory.inverse_temperature": None}, "must be a number"),
        ({"env.return_range": [1, 0]}, "low below high"),
    ],
)
def test_mistakes(overrides, message):
    with pytest.raises(UserError, match=message):
        load_experiment("p1-memory", overrides)
