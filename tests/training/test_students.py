"""`student:NAME` in whole runs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import helm_rllib
from helm_rllib.agent import students
from helm_rllib.frozen.student import Student
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.training import run as training
from helm_rllib.training.api import agent_spec_of
from tests.helpers import record_of, rows_of, tiny
from tests.toy_envs import Paints

pytestmark = pytest.mark.usefixtures("local_ray")
PAINTS = "tests.toy_envs:Paints-v0"


def everywhere(models, **changes):
    keys = (f"{section}__image_encoder" for section in ("memory", "exploration", "policy"))
    return tiny(models, "helm_v2", "lse_ngu", PAINTS, **dict.fromkeys(keys, f"student:{models.encoder}") | changes)


def weights_of(run):
    return RunFolder(run).newest_checkpoint().group("students")


def longer(run, tmp_path):
    config = shutil.copytree(run, tmp_path / "copy") / "config.yaml"
    text = (
        config.read_text().replace("env_steps: 256", "env_steps: 384").replace("every_steps: 256", "every_steps: null")
    )
    config.write_text(text.replace("replicas: 1", "replicas: 0"))
    return config.parent


def never_fit(*_):
    pytest.fail("a student was fitted again")


@pytest.fixture(scope="module", autouse=True)
def few_walks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(students, "_FITTED_WALKS", students._FITTED_WALKS[-10:])
        patch.setattr(students, "_AGENT_WALK", replace(students._AGENT_WALK, least_steps=300))
        yield


@pytest.fixture(scope="module")
def run(models, local_ray, tmp_path_factory):
    experiment = everywhere(models, resources__pool__replicas=1, evaluation__every_steps=256, evaluation__episodes=2)
    return helm_rllib.train(experiment, tmp_path_factory.mktemp("students") / "run")


def test_one_student_serves_memory_bonus_and_policy_and_its_agreement_is_recorded(run, models):
    record, name = record_of(run), f"student:{models.encoder}"
    roles = [record["models"][role] for role in ("memory_encoder", "bonus_encoder", "policy_encoder")]
    assert {(each["name"], each["fingerprint"]) for each in roles} == {(name, roles[0]["fingerprint"])}
    assert list(record["students"]) == ["unseen_episodes", "trained_agent"]
    assert all(each[name]["rank_correlation"] > 0.9 < each[name]["frames"] for each in record["students"].values())
    assert rows_of(run)[-1]["bonus_size"] > 0 and len(RunFolder(run).evaluations()) == 1


def test_another_seed_reuses_it(run, models, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(students, "fit_student", never_fit)
    other = helm_rllib.train(everywhere(models, seed=1), tmp_path / "run")
    np.testing.assert_equal(weights_of(other), weights_of(run))
    printed = capfd.readouterr().out
    assert "reusing the student" in printed and "frames of the trained agent's episodes" in printed


def test_the_run_holds_its_student_and_every_verb_says_that_it_is_one(run, models, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(students, "_kept_or_fitted", never_fit)
    copy = longer(run, tmp_path)
    helm_rllib.resume(copy)
    assert rows_of(copy)[-1]["env_steps"] >= 384
    np.testing.assert_equal(weights_of(copy), weights_of(run))
    result = json.loads(cli("evaluate", copy, "--episodes", 2, "--json").out)
    assert result["models"]["policy_encoder"] == f"student:{models.encoder}"
    assert cli("inspect", copy, "--out", tmp_path / "page.html").code == 0
    assert "a small student of" in (tmp_path / "page.html").read_text()
    report = cli("report", copy, "--out", tmp_path / "report").out
    assert "a small student of" in report and "agrees poorly" not in report

    config = copy / "config.yaml"
    config.write_text(config.read_text().replace(str(models.encoder), str(models.clip)))
    refusal = cli("evaluate", copy)
    assert refusal.code == 2 and "was not trained with student:" in refusal.err


def test_the_pool_gives_the_students_own_embeddings_and_no_reply_carries_weights(run):
    from helm_rllib.agent.acting import TrainedRun

    trained, frame, replies = TrainedRun(run), np.full((16, 16, 3), 80, np.uint8), []
    step = trained.backend.step
    trained.backend.step = lambda request: replies.append(step(request)) or replies[-1]
    trained.spec.client(trained.backend, "test", 1).step([frame], [0])
    [(spec, embeddings)] = replies[0].embeddings.items()
    student = Student.of(trained.spec.models.policy_encoder.weights, torch.device("cpu"))
    assert spec.weights is None
    np.testing.assert_array_equal(list(embeddings.values()), student(torch.from_numpy(frame[None])))


def test_frames_that_only_the_trained_agent_sees_get_a_warning_and_a_note(models, tmp_path, warnings, cli, monkeypatch):
    def show_static_from_now_on(*_):
        monkeypatch.setattr(Paints, "frame", lambda env: env.np_random.integers(256, size=(16, 16, 3), dtype=np.uint8))
        return check(*_)

    check = training.agreements_on_the_agent
    monkeypatch.setattr(training, "agreements_on_the_agent", show_static_from_now_on)
    run = helm_rllib.train(everywhere(models), tmp_path / "run")
    [warning] = [text for text in warnings if "agrees poorly" in text]
    assert "the trained agent's episodes" in warning
    assert "a student agrees poorly" in cli("report", run, "--out", tmp_path / "report").out


def test_another_teacher_under_the_old_name_is_not_compared_with_and_fails_no_run(run, tmp_path, warnings, monkeypatch):
    monkeypatch.setattr(students, "_teacher_fingerprint", lambda *_: 1.0)
    helm_rllib.resume(copy := longer(run, tmp_path))
    assert (record_of(copy)["status"], record_of(copy)["students"]["trained_agent"]) == ("finished", {})
    assert any("no longer has the weights that its student was fitted to" in text for text in warnings)


def test_the_walks_reach_the_end_of_a_long_episode(models):
    spec = agent_spec_of(tiny(models, env=PAINTS, env__kwargs={"length": 3000}))
    for walk in (students._FITTED_WALKS[-1], students._UNSEEN_LONG_WALK, students._AGENT_WALK):
        frames = list(students._distinct_frames(spec, [walk], students._holding(spec)))
        hundreds = [frame[0, 0, 0] for frame in frames]
        assert len(frames) <= walk.frames and min(hundreds) < 2 and max(hundreds) >= 28


def test_an_edit_of_the_envs_code_is_not_served_the_old_student(run, models, tmp_path, monkeypatch):
    monkeypatch.setattr(Paints, "brightness", 0)
    with pytest.raises(ValueError, match="a student has nothing to learn"):
        helm_rllib.train(everywhere(models), tmp_path / "run")


@pytest.mark.parametrize(
    ("memory", "exploration", "key", "name", "message"),
    [
        ("shelm", "none", "memory__image_encoder", "student:{}", "whose space a student does not share"),
        ("helm_v2", "none", "memory__language_model", "student:{}", "start of a run's image_encoder"),
        ("none", "lang_ngu", "exploration__text_encoder", "student:{}", "start of a run's image_encoder"),
        ("bag", "none", "memory__image_encoder", "student:student:{}", "goes only once"),
        ("bag", "none", "memory__image_encoder", "random:student:{}", "goes only once"),
    ],
)
def test_where_a_student_cannot_go(models, memory, exploration, key, name, message):
    experiment = tiny(models, memory, exploration, "tests.toy_envs:Walk-v0", **{key: name.format(models.clip)})
    with pytest.raises(ValueError, match=message):
        agent_spec_of(experiment)


def test_a_teachers_folder_is_anchored_as_any_models_is(models, monkeypatch):
    folder = Path(models.encoder)
    monkeypatch.chdir(folder.parent)
    experiment = helm_rllib.load_experiment("explore", {"exploration.image_encoder": f"student:./{folder.name}"})
    assert experiment.exploration.image_encoder == f"student:{folder.resolve()}"


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_as_a_bar_or_as_ten_lines(is_terminal, monkeypatch):
    lines = []
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    assert list(students.with_progress(range(200), "work", lines.append)) == list(range(200))
    assert lines == ([] if is_terminal else [f"work: {percent}%" for percent in range(10, 101, 10)])
