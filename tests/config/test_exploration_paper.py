import pytest

from helm_rllib import load_experiment
from helm_rllib.config.exploration import METHODS
from helm_rllib.config.exploration_paper import exploration_paper_summaries


def chosen(name, method, **settings):
    source = {"exploration.source_run": "."} if method == "s_ld" else {}
    changes = {f"exploration.{key}": value for key, value in settings.items()}
    return load_experiment(name, {"exploration.method": method, **source, **changes})


@pytest.mark.parametrize("name", exploration_paper_summaries())
def test_every_task_takes_every_method(name):
    assert [chosen(name, method).exploration.method for method in METHODS] == list(METHODS)
    assert load_experiment(name).env.id.startswith("helm_rllib/")


@pytest.mark.parametrize(
    ("task", "method", "encoder", "scale", "entropy"),
    [
        ("lift", "vis_rnd", {}, 1.4e-4, 1.2e-4),
        ("put", "s_ld", {}, 1.4e-6, 7.6e-5),
        ("find", "lang_rnd", {}, 7.2e-4, 8e-5),
        ("put", "vis_ngu", {}, 3.1e-7, 6.2e-5),
        ("lift", "lang_ngu", {}, 0.029, 2.4e-4),
        ("find", "lang_ngu", {"text_encoder": "clip-vit-l-14"}, 0.0047, 4.1e-5),
        ("find", "lang_ngu", {"text_encoder": "clips/other"}, 0.029, 2.4e-4),
        ("lift", "lse_ngu", {}, 0.078, 2.9e-5),
        ("find", "lse_ngu", {"image_encoder": "kakaobrain/align-base"}, 0.0051, 1.2e-4),
    ],
)
def test_tables_4_and_5(task, method, encoder, scale, entropy):
    experiment = chosen(f"p2-playroom-{task}", method, **encoder)
    assert (experiment.exploration.bonus_scale, experiment.algorithm.entropy_coefficient) == (scale, entropy)
    assert experiment.exploration.normalise == (method != "vis_ngu")


def test_table_3_and_city():
    playroom, city = load_experiment("p2-playroom-find"), load_experiment("p2-city")
    for experiment in (playroom, city):
        settings = experiment.algorithm
        assert (settings.batch_size, settings.gamma, settings.learning_rate) == (32, 0.99, 3e-4)
        assert (experiment.policy.encoder, experiment.memory.hidden_size) == ("resnet", 256)
        assert experiment.resources.envs == 256
    assert (playroom.algorithm.name, playroom.algorithm.rollout_length) == ("impala", 128)
    assert (city.algorithm.name, city.algorithm.sequence_length, city.algorithm.burn_in) == ("r2d2", 100, 20)
    assert [chosen("p2-city", method).exploration.bonus_scale for method in ("vis_ngu", "lang_ngu")] == [0.01, 0.1]
    assert chosen("p2-playroom-find", "ld").exploration.learning_rate == 2e-3


def test_a_users_setting_wins_and_a_wrong_method_is_named():
    assert chosen("p2-playroom-lift", "ld", bonus_scale=0.5).exploration.bonus_scale == 0.5
    assert load_experiment("p2-playroom-lift", {"algorithm.name": "r2d2"}).algorithm.name == "r2d2"
    with pytest.raises(ValueError, match="lang_ngu"):
        chosen("p2-city", "lang_ngo")
