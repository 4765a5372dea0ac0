"""A faulty plug-in gets a message with its class and the cause, before Ray starts if that is possible."""

import pytest

import helm_rllib
from helm_rllib.errors import RunError, UserError
from helm_rllib.training import standalone
from helm_rllib.training.api import agent_spec_of
from tests.helpers import WALK, record_of, tiny, write_experiment

FAULTY = "tests.plug_ins.faulty"
BONUS, CORE, ENCODER = "exploration.method", "memory.method", "policy.encoder"


@pytest.fixture
def refusal(models, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(standalone, "train_alone", lambda *_: pytest.fail("it got as far as Ray"))

    def run(*assignments):
        file = write_experiment(tmp_path / "e.yaml", tiny(models, env=WALK))
        result = cli("train", file, "--out", tmp_path / "run", *(f"--set={each}" for each in assignments))
        assert (result.code, result.err.count("\n"), (tmp_path / "run").exists()) == (2, 1, False), result.err
        return result.err

    return run


@pytest.mark.parametrize(
    ("key", "name", "cause"),
    [
        (BONUS, "OneNumber", "gave the shape [1], but must give [3]"),
        (BONUS, "NoNumber", "gave None"),
        (BONUS, "NotANumber", "NaN"),
        (BONUS, "Raising", "KeyError: 'depth' (at faulty.py, line"),
        (BONUS, "NoScorer", "scorer gave None"),
        (BONUS, "Empty", "define scorer or score"),
        (BONUS, "PlainSettings", "must subclass Bonus.Settings"),
        (BONUS, "NoMask", "must give a pair"),
        (BONUS, "Column", "gave the shape [15, 1], but must give [15]"),
        (BONUS, "Unsaved", "would never be saved"),
        (BONUS, "NoSuper", "super().__init__(settings, task)"),
        (BONUS, "Growing", "its final shape in __init__"),
        (BONUS, "NoStep", "must subclass helm_rllib.extend.Bonus"),
        (BONUS, "Rasing", "did you mean Raising?"),
        (CORE, "NoStep", "define step"),
        (CORE, "OutputAlone", "must give a pair"),
        (CORE, "ShortState", "as its state, gave the shape [3, 127], but must give [3, 128]"),
        (CORE, "Mixing", "its row's x and state alone"),
        (CORE, "Rooted", "a gradient of NaN"),
        (CORE, "NoRestart", "does not give what its step gives"),
        (CORE, "NoSizes", "set self.state_size"),
        (ENCODER, "Narrow", "but must give [18, 128]"),
        (ENCODER, "Detached", "passes no gradient"),
        (ENCODER, "Doubled", "must give torch.float32"),
        (ENCODER, "NotRowwise", "says is_rowwise"),
    ],
)
def test_a_mistake_in_the_class(refusal, key, name, cause):
    message = refusal(f"{key}={FAULTY}:{name}")
    assert (f"{FAULTY}:{name}" in message, cause in message) == (True, True), message


@pytest.mark.parametrize(
    ("assignments", "cause"),
    [
        ([f"{BONUS}=nowhere:Mine"], "which nowhere:Mine names: No module named 'nowhere'; put nowhere.py in"),
        ([f"{BONUS}=mine.py:Mine"], "with no folder and no .py"),
        ([f"{CORE}=__main__:Mine"], "move the class to a module of its own"),
        ([f"{BONUS}=examples.curiosity:Curiosity", "exploration.widht=3"], "did you mean exploration.width?"),
        ([f"{BONUS}=examples.curiosity:Curiosity", "exploration.width=1"], "Curiosity: exploration.width is 1, but it"),
        ([f"{BONUS}=tests.plug_ins.sound:FrozenNorm"], "exploration.image_encoder is missing"),
        ([f"{CORE}=examples.min_gru:MinGRU", "memory.hidden_size=20000"], "20,000 x 4 bytes x 128 steps"),
        ([f"{ENCODER}=examples.patches:Patches", "policy.encoder_settings.sides=2"], "policy.encoder_settings.side?"),
        ([f"{ENCODER}=examples.patches:Patches", "policy.encoder_settings.side=99"], "Patches.forward failed"),
        ([f"{BONUS}=e3b", f"exploration.encoder={FAULTY}:Narrow"], "Narrow.forward gave the shape"),
        (["policy.encoder_settings.side=2"], "small_cnn has none"),
        ([f"{ENCODER}=none"], "set policy.image_encoder"),
    ],
)
def test_a_mistake_in_the_settings(refusal, assignments, cause):
    assert cause in refusal(*assignments)


@pytest.mark.parametrize(
    ("source", "cause"), [("import not_installed", "line 1: import not_installed"), ("def (", "SyntaxError")]
)
def test_a_module_that_cannot_be_imported(refusal, tmp_path, source, cause):
    (tmp_path / "broken_bonus.py").write_text(source)
    message = refusal(f"{BONUS}=broken_bonus:Mine")
    assert ("broken_bonus:Mine" in message, cause in message) == (True, True), message


def test_state_that_no_checkpoint_would_hold_is_warned_of(models, warnings):
    agent_spec_of(tiny(models, exploration=f"{FAULTY}:Forgetful", env=WALK))
    assert [text.startswith(f"{FAULTY}:Forgetful keeps state outside") for text in warnings] == [True]


@pytest.mark.parametrize("runners", [0, 1])
def test_a_fault_that_shows_only_in_training(models, local_ray, tmp_path, runners):
    experiment = tiny(models, exploration=f"{FAULTY}:LateNaN", env=WALK, resources__env_runners=runners)
    with pytest.raises((UserError, RunError), match=f"{FAULTY}:LateNaN.scorer's function gave NaN"):
        helm_rllib.train(experiment, tmp_path / "run")
    assert record_of(tmp_path / "run")["status"] == "failed"
