import json

import numpy as np
import pytest
import torch
import transformers

import helm_rllib
from helm_rllib.agent.acting import BatchedAgent, TrainedRun
from helm_rllib.agent.evaluation import play
from helm_rllib.analysis.inspector.actions import action_names
from helm_rllib.analysis.inspector.content import content_of
from helm_rllib.analysis.inspector.episode import after_wipes, play_episode
from helm_rllib.analysis.inspector.novelty import novelty_of
from helm_rllib.analysis.inspector.recall import recall_of
from helm_rllib.analysis.inspector.scenery import Maps
from helm_rllib.exploration.ngu import Kernel, episodic_bonus
from helm_rllib.memory.bridge import apply_bridge
from tests.helpers import WALK, tiny
from tests.toy_envs import Walk


@pytest.fixture
def walked(models, local_ray, tmp_path):
    """A briefly trained run, and an episode of 12 steps."""

    def train(memory="none", exploration="none", **changes):
        experiment = tiny(models, memory, exploration, WALK, env__kwargs={"lengths": [12]}, **changes)
        run = TrainedRun(helm_rllib.train(experiment, tmp_path / "run"))
        return run, play_episode(run, helm_rllib.make_env(experiment), 0, 100)

    return train


def test_the_episode_is_the_first_of_evaluate(trained):
    run = TrainedRun(trained)
    env = helm_rllib.make_env(run.spec.experiment)
    for seed in range(4):
        frames = []
        [outcome] = play(run, range(1), seed, False, 1, lambda _, each, frames=frames: frames.append(each["image"]))
        episode = play_episode(run, env, seed, 100)
        assert episode.outcome == outcome
        assert np.array_equal([each["image"] for each in episode.observations], frames)
    assert play_episode(run, env, 0, 2).outcome is None


def test_a_wipe_after_the_cue_makes_the_agent_forget_it(trained):
    run = TrainedRun(trained)
    pages = [content_of(run, seed, 100, wipe_at=1) for seed in range(6)]
    assert {page["actions"][-1] for page in pages} == {0, 1}
    assert all(max(page["probabilities"][-1]) > 0.8 for page in pages)
    assert len({tuple(page["wipes"][1][-1]) for page in pages}) == 1
    assert any(page["playedOn"]["ending"].startswith("failure") for page in pages)


@pytest.mark.parametrize("memory", ["lstm", "helm_v2", "bag"])
def test_a_wipe_is_an_episode_that_begins_there(walked, memory):
    run, episode = walked(memory)
    for step, probabilities in after_wipes(run, episode, [0, 3, 11]).items():
        actor = BatchedAgent(run, 1)
        expected = [actor.logits([x], [t]).softmax(1)[0] for t, x in enumerate(episode.observations[step:-1])]
        np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_attention_and_tokens_are_those_of_transformers(trained, models):
    run, frames = TrainedRun(trained), list(Walk.frames[:4])
    recall = recall_of(run, frames)
    embeddings = run.backend.store.encoder(run.spec.models.memory_encoder).embed_all(frames)
    inputs = apply_bridge(torch.tensor(embeddings), {k: torch.tensor(v) for k, v in run.spec.statistics.items()})
    model = transformers.GPT2Model.from_pretrained(models.gpt2, attn_implementation="eager").requires_grad_(False)
    tokens = model.wte.weight
    layers = model(inputs_embeds=torch.cat([tokens[7:8], inputs])[None], output_attentions=True).attentions
    expected = torch.cat(layers).mean(dim=1)[:, 1:, 1:]
    for t, by_age in enumerate(recall.attention):
        np.testing.assert_allclose(by_age[:, ::-1], expected[:, t, : t + 1], atol=1e-4)
    with open(f"{models.gpt2}/vocab.json") as file:
        names = [name.replace("Ġ", "␣") for name in json.load(file)]
    nearest = torch.cosine_similarity(inputs[:, None], tokens, dim=2).argmax(dim=1)
    assert [step[0][0] for step in recall.tokens] == [names[number] for number in nearest]


def test_attention_follows_the_frames_around_the_ring(walked, models):
    """One layer of Transformer-XL sees only its window, so a later window repeats an equal first one."""
    run, _ = walked("helm", memory__language_model=models.trxl, memory__layers=1)
    attention = recall_of(run, list(Walk.frames[[0, 1, 2, 3, 4, 5, 0, 1, 2, 3]])).attention
    np.testing.assert_allclose(attention[9], attention[3], atol=1e-5)
    assert attention[0].sum() < 0.99 < attention[9].sum() < 1.01


def test_the_bonus_is_ngus_and_names_the_nearest_steps(walked):
    run, episode = walked(exploration="ground_truth_ngu", exploration__stride=2, exploration__neighbours=3)
    novelty, x = novelty_of(run, episode), np.array([info["position"][0] for info in episode.infos])
    mean = float(run.checkpoint.group("bonus")["mean_distance"])
    assert list(novelty.bonus) == [2, 4, 6, 8, 10, 12]
    for t, bonus in novelty.bonus.items():
        distances = np.sort((x[:t:2] - x[t]) ** 2)[:3]
        assert bonus == pytest.approx(episodic_bonus(distances, mean, Kernel()), rel=0.05)
        assert [(x[step] - x[t]) ** 2 for step, _ in novelty.nearest[t]] == list(distances)


@pytest.mark.parametrize(
    ("algorithm", "exploration", "changes"),
    [
        ("impala", "lse_ngu", {"exploration__stride": 1}),
        ("r2d2", "lang_ngu", {"exploration__stride": 1, "exploration__normalise": True}),
        ("ppo", "vis_ngu", {"exploration__stride": 5, "exploration__lifelong_factor": True}),
        ("ppo", "ground_truth_ngu", {"exploration__representation": "discrete"}),
        ("ppo", "vis_rnd", {}),
        ("ppo", "lang_rnd", {}),
        ("ppo", "s_ld", {"exploration__source_steps": 64}),
    ],
)
def test_every_kind_of_bonus_knows_a_repeat(walked, request, algorithm, exploration, changes):
    source = {"exploration__source_run": str(request.getfixturevalue("ld_run"))} if exploration == "s_ld" else {}
    run, episode = walked("none", exploration, algorithm=algorithm, **changes, **source)
    page, shown = content_of(run, 0, 100, None), [info["position"][0] for info in episode.infos]
    json.dumps(page, allow_nan=False)
    bonus, nearest = page["novelty"]["bonus"], page["novelty"]["nearest"]
    assert np.shape(page["values"]) == (12, 1 + (algorithm == "impala"))
    assert list(bonus) == list(range(0, 13, changes.get("exploration__stride", 1)))[1:]
    shown = [number % 3 for number in shown] if exploration.startswith("lang") else shown
    for t in bonus:
        same = [step for step in (nearest or bonus) if step < t and shown[step] == shown[t]]
        if nearest:
            assert [step for step, distance in nearest[t] if distance < 1e-9] == same[::-1][:6]
        else:
            assert [bonus[step] for step in same] == pytest.approx([bonus[t]] * len(same), abs=1e-3)


def test_automatic_weighting_shows_both_values_and_no_scale(walked):
    run, _ = walked("none", "novelty")
    page, ceiling = content_of(run, 0, 100, None), float(run.checkpoint.group("bonus")["ceiling.level"])
    assert (np.shape(page["values"]), page["bonusScale"], page["isWhitened"]) == ((12, 2), None, True)
    bonus, nearest = page["novelty"]["bonus"], page["novelty"]["nearest"]
    assert 0 < ceiling < max(nearest[t][0][1] for t in bonus)
    assert bonus == pytest.approx({t: min(nearest[t][0][1], ceiling) for t in bonus}, abs=1e-3)


@pytest.mark.parametrize("exploration", ["novelty", "noveld", "etd"])
def test_a_repeat_earns_nothing_from(walked, exploration):
    run, episode = walked("none", exploration, exploration__normalise=False)
    shown = [info["position"][0] for info in episode.infos]
    bonus = novelty_of(run, episode).bonus
    assert {bonus[t] for t in range(1, 13) if shown[t] in shown[:t]} == {0}
    assert max(bonus.values()) > 0


@pytest.mark.parametrize(
    ("env_id", "name"),
    [
        ("MiniGrid-KeyCorridorS3R1-v0", "2 forward"),
        ("MiniWorld-TMaze-v0", "2 move forward"),
        ("MiniWorld-Sign-v0", "2"),
        ("helm_rllib/PlayroomFind-v0", "2 move left"),
    ],
)
def test_the_path_lies_on_the_agent_of_the_map(env_id, name):
    with helm_rllib.make_env(helm_rllib.load_experiment("impala-doorkey", {"env.id": env_id})) as env:
        observation, info = env.reset(seed=1)
        (maps := Maps()).add(env, observation)
        assert action_names(env, env.action_space.n)[2] == name
    [picture], [point] = maps.pictures, maps.path([info])
    column, row = np.rint(point * picture.shape[1::-1]).astype(int)
    near = picture[row - 2 : row + 3, column - 2 : column + 3].astype(int)
    assert (near[..., 0] > 2 * near[..., 1:].max(axis=2)).any()  # every world draws its agent in red


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "mine.html"], "is no page of ours"),
        (["--out", "page.txt"], "ends in .html"),
        (["--out", "mine.html/x.html"], "choose another --out"),
        (["--wipe-at", 3], "last action here is at step 2"),
        (["--device", "tpu"], "the device is"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(trained, cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.html").write_text("mine")
    result = cli("inspect", trained, *arguments)
    assert (result.code, message in result.err) == (2, True), result.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_bonus_encoder_whose_weights_have_changed_is_refused(run_copy, cli, tmp_path):
    record = json.loads((run_copy / "run.json").read_text())
    record["models"]["bonus_encoder"]["fingerprint"] += 1
    (run_copy / "run.json").write_text(json.dumps(record))
    assert "no longer has the weights" in cli("inspect", run_copy, "--out", tmp_path / "a.html").err
