"""`policy.goal: grounded`."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import helm_rllib
from helm_rllib.agent import grounding
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.analysis.inspector.content import content_of
from helm_rllib.config.grids import SweepOptions, Trial
from helm_rllib.envs.goals import goal_codes
from helm_rllib.errors import UserError
from helm_rllib.networks.grounder import MAPS, OTHER_WORDS, Grounder, maps_entry
from helm_rllib.specs import Entry
from helm_rllib.storage.checkpoints import list_checkpoints, newest_checkpoint
from helm_rllib.sweeps.early_stopping import ResumableASHA
from helm_rllib.training.api import agent_spec_of
from tests.exploration.bonuses import bonus_of, step_at
from tests.helpers import CUE, record_of, rows_of, tiny
from tests.toy_envs import Point

POINT, GLANCE = "tests.toy_envs:Point", "tests.toy_envs:Glance"
GOAL_NOVELTY = {"exploration__method": "goal_novelty"}


def grounded(models, memory="none", algorithm="ppo", env=POINT, **changes):
    settings = {"policy__goal": "grounded", "policy__encoder": "none", "policy__grounding_steps": 100}
    return tiny(models, memory, "none", env, algorithm, **settings | changes)


@pytest.fixture(scope="module")
def run(models, local_ray, tmp_path_factory):
    experiment = grounded(models, env_steps=2500, policy__grounding_steps=600)
    return helm_rllib.train(experiment, tmp_path_factory.mktemp("grounded") / "run")


def test_the_maps_alone_teach_the_task_and_the_agent_needs_no_caption(run, cli):
    assert json.loads(cli("evaluate", run, "--json", "--set", "env.kwargs.caption=null").out)["success_rate"] > 0.9
    agent, env = helm_rllib.load_agent(run), Point(caption=None)
    assert all(agent.act(env.reset(seed=seed)[0], greedy=True) == env.side for seed in range(20))


def test_the_walk_is_counted_and_recorded(run):
    first, record = rows_of(run)[0], record_of(run)["grounding"]
    assert first["env_steps"] == 600 + 8 * 16
    assert (record["env_steps"], record["not_grounded"]) == (600, ["one", "touch"])
    assert record["f1"] == pytest.approx({"blue": 1, "green": 1, "red": 1}, abs=0.05)


def test_the_inspector_shows_a_grounded_run(run, cli, tmp_path):
    assert cli("inspect", run, "--out", tmp_path / "page.html").code == 0
    assert "Touch the" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("algorithm", "memory"), [("impala", "gru"), ("r2d2", "helm_v2")])
def test_other_algorithms_take_it_and_a_resume_does_not_walk_again(models, local_ray, tmp_path, algorithm, memory):
    run = helm_rllib.train(grounded(models, memory, algorithm, policy__encoder="small_cnn"), tmp_path / "run")
    before = newest_checkpoint(run / "checkpoints")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("env_steps: 256", "env_steps: 400"))
    helm_rllib.resume(run)
    after = newest_checkpoint(run / "checkpoints")
    np.testing.assert_equal(after.group("statistics"), before.group("statistics"))
    assert np.diff([100, *(row["env_steps"] for row in rows_of(run))]).max() <= 2 * 8 * 16
    assert not np.array_equal(*(each.group("policy")["goal_maps.conv.weight"] for each in (before, after)))


def test_the_inputs_by_hand(monkeypatch):
    words = ["ball", "bed", "holding", "key", "red"]
    grounder = Grounder(5, False)
    grounder.name_words(words, [True, True, False, True, False], [2])
    logits = torch.tensor([-4.0, -3, -2, -1, 99])[:, None, None]  # which read 0.25, 0.5, 0.75, 1 and 2
    monkeypatch.setattr(grounder, "forward", lambda frames: logits.expand(len(frames), 5, 2, 2))
    goals = ["Put a Red ball on the bed", "wait", "key ball bed red holding bed ball key"]
    inputs = grounder.inputs([np.zeros((16, 16, 3), np.uint8)] * 3, np.stack([goal_codes(goal) for goal in goals]))
    shared = [1, 0.75, 0, 0, 0, 0]
    assert inputs[MAPS][:, :, 0, 0].tolist() == [
        [2, 0.25, 0.5, 0.5, 0.25, 2, *shared],
        [0, 0, 0, 0, 0, 0, *shared],
        [1, 0.25, 0.5, 1, 0.25, 0.5, *shared],
    ]
    rest = ["Put a _ _ on the _", "wait", "_ _ _ red holding _ _ _"]
    assert np.array_equal(inputs[OTHER_WORDS], [goal_codes(text) for text in rest])


@pytest.mark.parametrize("sides", [(1, 1), (17, 23), (56, 56), (72, 96), (210, 160), (30, 700)])
def test_the_maps_have_their_declared_shape(sides):
    maps = Grounder(2, False).eval().inputs([np.zeros((*sides, 3), np.uint8)], goal_codes("go")[None])[MAPS]
    assert maps.shape[1:] == maps_entry(Entry("image", (*sides, 3))).shape


def test_the_vocabulary_and_the_scores_by_hand(monkeypatch):
    captions = [{"see", "rare"}, *[{"see", "key"}] * 100, *[{"see", "ball"}] * 200]
    assert grounding.vocabulary(captions, set()) == ["ball", "key"]
    monkeypatch.setattr(grounding, "_MOST_WORDS", 1)
    assert (grounding.vocabulary(captions, set()), grounding.vocabulary(captions, {"key"})) == (["ball"], ["key"])
    grounder = Grounder(2, False)
    monkeypatch.setattr(grounder, "presence", lambda _: torch.tensor([[1.0, 1], [1, -1], [-1, -1]]))
    labels = torch.tensor([[True, False], [False, False], [True, False]])
    assert grounding.f1_scores(grounder, torch.zeros(3, 1), labels) == [0.5, None]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env": CUE}, "needs a goal that varies and text as info"),
        ({"env__kwargs": {"caption": None}}, r'needs text as info\["caption"\].*set policy.goal to words'),
        ({"env__kwargs": {"caption": "Squares."}}, "no word tells the captions of 100 random steps apart"),
        ({"exploration__method": "search_novelty"}, r'info\["position"\]'),
        ({"policy__grounding_steps": 256}, "must be below 256"),
        ({"algorithm": "r2d2", "algorithm__learning_starts": 200}, "learning_starts below 156"),
        ({"exploration__method": "vis_ngu", "exploration__decay_steps": 100}, "decay_steps above 100"),
        ({"policy__goal": "words", "policy__encoder": "small_cnn", **GOAL_NOVELTY}, "set policy.goal to grounded"),
    ],
)
def test_what_cannot_be_grounded_is_refused(models, changes, cause):
    with pytest.raises(UserError, match=cause):
        grounding.ground(agent_spec_of(grounded(models, **changes)), print)


def test_captions_that_share_no_word_with_the_goals_are_warned_of(models, warnings):
    grounding.ground(agent_spec_of(grounded(models, env__kwargs={"caption": "{:.2}x"})), print)
    assert "no word of the goals tells captions apart" in warnings[-1]


def test_the_walk_keeps_its_length_when_the_budget_is_raised():
    short = helm_rllib.load_experiment("playroom-lift", {"env_steps": "40k"})
    assert helm_rllib.load_experiment(short, {"env_steps": "1M"}).grounding_steps == 10_000
    assert helm_rllib.load_experiment("playroom-lift").grounding_steps == 32_000


@pytest.mark.parametrize(
    ("name", "changes", "goal", "encoder"),
    [
        ("playroom-lift", {}, "grounded", "none"),
        ("playroom-lift", {"policy.goal": "words"}, "words", "small_cnn"),
        ("playroom-lift", {"env.id": CUE}, "words", "small_cnn"),
        ("playroom-put", {}, "grounded", "none"),
        ("playroom-find", {}, "grounded", "patch_cnn"),
        ("playroom-find", {"policy.goal": "words"}, "words", "small_cnn"),
    ],
)
def test_a_packaged_task_is_grounded_only_where_that_is_known_to_work_or_asked_for(name, changes, goal, encoder):
    policy = helm_rllib.load_experiment(name, changes).policy
    assert (policy.goal, policy.encoder) == (goal, encoder)


def test_put_has_goal_novelty_only_while_it_is_grounded():
    changes = {}, {"policy.goal": "words"}, {"env.id": CUE}, {"exploration.method": "vis_ngu"}
    methods = [helm_rllib.load_experiment("playroom-put", each).exploration.method for each in changes]
    assert methods == ["goal_novelty", "none", "none", "vis_ngu"]


def test_goal_novelty_pays_a_new_frame_for_the_goals_first_and_last_thing_by_hand():
    maps = torch.zeros(4, 12, 2, 2)
    maps[0, [1, 2, *range(4, 12)]] = 2
    maps[1, 0, 0, 1] = 2
    maps[2, [0, 3], 1, 0] = torch.tensor([1.0, 1.5])
    maps[3] = 2
    score = bonus_of("goal_novelty").scorer(4)
    steps = [([1, 1, 1, 1], [0] * 4), ([2, 2, 2, 1], [1] * 4), ([1, 3, 2, 1], [2, 2, 2, 0])]
    paid = [score(replace(step_at(*step), goal_maps=maps)).tolist() for step in steps]
    assert paid[1:] == [pytest.approx([0.01, 0.11, 0.66, 0]), pytest.approx([0, 0.11, 0, 1.21])]


def test_goal_novelty_sees_the_same_maps_in_training_and_in_the_inspector(models, local_ray, tmp_path):
    changes = GOAL_NOVELTY | {"exploration__weighting": "fixed", "exploration__bonus_scale": 1}
    experiment = grounded(models, env_steps=800, policy__grounding_steps=600, env=GLANCE, **changes)
    run = helm_rllib.train(experiment, tmp_path / "run")
    assert rows_of(run)[-1]["bonus_per_step"] == pytest.approx(1.21, abs=0.05)
    assert content_of(TrainedRun(run), 0, 100, None)["novelty"]["bonus"] == pytest.approx({1: 1.21}, abs=0.05)


def test_search_novelty_pays_the_same_in_training_and_in_the_inspector(models, local_ray, tmp_path):
    changes = {"exploration__method": "search_novelty", "exploration__bonus_scale": 1}
    experiment = grounded(models, env_steps=1000, policy__grounding_steps=600, env="tests.toy_envs:Leap", **changes)
    run = helm_rllib.train(experiment, tmp_path / "run")
    assert rows_of(run)[-1]["bonus_per_step"] == pytest.approx(1.2, abs=0.02)
    assert content_of(TrainedRun(run), 0, 100, None)["novelty"]["bonus"] == pytest.approx({1: 1.2}, abs=0.02)


def test_early_stopping_waits_for_training():
    experiment = helm_rllib.load_experiment("playroom-lift", {"env_steps": 400})
    scheduler = ResumableASHA(SweepOptions(), [Trial(name, {}, experiment) for name in "ab"], {})
    for steps, decisions in ((110, ["CONTINUE"] * 2), (180, ["CONTINUE", "STOP"])):
        rows = [{"env_steps": steps, "task_return": score} for score in (1.0, 0.0)]
        assert list(map(scheduler._judge, "ab", rows)) == decisions


def test_a_run_that_has_only_walked_is_no_source(models, local_ray, tmp_path):
    experiment = grounded(models, exploration__method="vis_ngu")
    run = helm_rllib.train(experiment, tmp_path / "run")
    list_checkpoints(run / "checkpoints")[-1].unlink()
    with pytest.raises(UserError, match="has not trained yet"):
        agent_spec_of(helm_rllib.load_experiment(experiment, {"exploration.source_run": str(run)}))
