"""An env that hangs in the learner's own process, and R2D2's replay across a resume."""

import time

import numpy as np
import pytest

import helm_rllib
from helm_rllib.errors import RunError, UserError
from helm_rllib.storage.checkpoints import list_checkpoints, steps_of
from helm_rllib.training import hung_envs, kept_replay
from helm_rllib.training.kept_replay import KeptReplay
from helm_rllib.training.trainer import Trainer
from tests.helpers import WALK, record_of, rows_of, tiny
from tests.toy_envs import Cue
from tests.training.test_failures import after_iterations

pytestmark = pytest.mark.usefixtures("local_ray")
KEPT = {"algorithm": "r2d2", "env": WALK, "algorithm__learning_starts": 300, "checkpoints__replay_every_seconds": 1e6}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(hung_envs, "REPORT_SECONDS", 0.2)


def test_a_hung_env_is_reported_after_a_checkpoint_and_then_ends_the_run(models, tmp_path, monkeypatch, impatient):
    run, reports = tmp_path / "run", []

    def on_warning(text, *parts):
        if "signal.pause()" in text % parts:
            reports.append(steps_of(list_checkpoints(run / "checkpoints")[-1]))
            monkeypatch.setattr(hung_envs, "END_SECONDS", 0)

    monkeypatch.setattr("logging.Logger.warning", lambda _, *parts, **__: on_warning(*parts))
    experiment = tiny(models, env_steps=9999, env__kwargs={"hang_after": 40}, checkpoints__every_seconds=1e6)
    with pytest.raises(RunError, match=r"(?s)the env's step has not returned.*toy_envs.py.*signal.pause\(\)"):
        helm_rllib.train(experiment, run)
    assert reports == [rows_of(run)[-1]["env_steps"]]
    assert (record_of(run)["status"], "toy_envs.py" in record_of(run)["error"]) == ("failed", True)


def test_an_env_that_comes_back_is_reported_once_and_trains_on(models, tmp_path, monkeypatch, impatient, warnings):
    step, stalled = Cue.step, []

    def stalling(env, action):
        if env.lifetime == 20 and stalled == [False]:
            stalled[0] = True
            while not any("in stalling" in text for text in warnings):
                time.sleep(0.01)
            time.sleep(0.3)
        return step(env, action)

    monkeypatch.setattr(Cue, "step", stalling)
    after_iterations(monkeypatch, {1: lambda _: stalled.append(False)})
    assert record_of(helm_rllib.train(tiny(models, env_steps=400), tmp_path / "run"))["status"] == "finished"
    assert sum("in stalling" in text for text in warnings) == 1


def edit(run, old, new):
    text = (run / "config.yaml").read_text()
    assert old in text
    (run / "config.yaml").write_text(text.replace(old, new))


def drawn(trainer):
    samples = trainer.on_learners(lambda learner: learner.replay.sample(50, 1, 1, np.random.default_rng(0)))
    return [vars(sample) for sample in samples]


@pytest.mark.parametrize("learners", [0, pytest.param(2, marks=pytest.mark.long)])
def test_a_restored_replay_draws_what_the_saved_one_did(models, trainer_for, tmp_path, monkeypatch, learners):
    monkeypatch.setattr(kept_replay, "PIECE_BYTES", 100_000)
    sizes = {"algorithm__replay_steps": 400, "resources__learners": learners, "resources__cpus_per_learner": 0.25}
    experiment = tiny(models, "gru", "novelty", env_steps=9999, **KEPT, **sizes)
    first = trainer_for(experiment)
    replay = KeptReplay(tmp_path / "replay.npz", first, first._context.spec)
    assert [first.iterate() for _ in range(5)][-1]["learner_updates"]
    replay.save(first.progress["env_steps"])
    second = trainer_for(experiment, first.checkpoint())
    KeptReplay(tmp_path / "replay.npz", second, second._context.spec).restore(print)
    np.testing.assert_equal(drawn(second), drawn(first))


def test_after_an_interruption_learning_goes_on_at_once_unless_an_edit_forbids(models, tmp_path, monkeypatch, capfd):
    def interrupt(_):
        raise KeyboardInterrupt

    def updates_of_one_more_iteration():
        before = rows_of(run)[-1]
        edit(run, f"env_steps: {budgets[-1]}", f"env_steps: {before['env_steps'] + 1}")
        budgets.append(before["env_steps"] + 1)
        helm_rllib.resume(run)
        return rows_of(run)[-1]["learner_updates"] - before["learner_updates"]

    run, budgets = tmp_path / "run", [9999]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_iterations(patch, {5: interrupt})
        helm_rllib.train(tiny(models, env_steps=9999, **KEPT), run)
    with np.load(file := run / "checkpoints/replay.npz") as saved:
        assert len(saved["0/contents/sequences"]) == rows_of(run)[3]["replay_sequences"]  # none of the fifth's
    assert updates_of_one_more_iteration() > 0
    assert f"the replay goes on from {rows_of(run)[3]['env_steps']} env steps" in capfd.readouterr().out

    edit(run, "gamma: ", "gamma: 0.5 # ")
    assert updates_of_one_more_iteration() == 0
    assert "not used, since algorithm.gamma has changed" in capfd.readouterr().out

    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(UserError, match=r"is damaged .*remove it"):
        updates_of_one_more_iteration()


def test_a_replay_that_cannot_be_saved_hides_no_error(models, tmp_path, monkeypatch, warnings):
    def lose_the_learner(_):
        monkeypatch.setattr(Trainer, "on_learners", lambda *_, **__: (_ for _ in ()).throw(RunError("it is gone")))
        raise RunError("a learner's process died")

    after_iterations(monkeypatch, {2: lose_the_learner})
    with pytest.raises(RunError, match="process died"):
        helm_rllib.train(tiny(models, env_steps=9999, **KEPT), tmp_path / "run")
    assert "the replay was not saved again" in warnings[-1]
    assert [path.suffix for path in (tmp_path / "run/checkpoints").iterdir()] == [".safetensors"] * 2
