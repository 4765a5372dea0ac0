import json
import shutil
import subprocess
import sys

import imageio.v2 as imageio
import pytest
from safetensors.torch import load_file, save_file

import helm_rllib
from helm_rllib.agent import evaluation
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.errors import UserError
from tests.helpers import WALK


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_python_api_plays_from_another_folder_without_ray(trained, tmp_path):
    script = """
import sys, helm_rllib
agent, env = helm_rllib.load_agent(sys.argv[1], seed=0), helm_rllib.make_env(sys.argv[1] + "/config.yaml")
wins = 0
for seed in range(20):
    observation, done = env.reset(seed=seed)[0], False
    agent.reset()
    while not done:
        action = agent.act(observation["image"] if seed % 2 else observation, greedy=True)
        observation, reward, done, _, _ = env.step(action)
    wins += reward
print(wins, "ray" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script, trained], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "20.0 False\n", result.stderr


def test_json_is_alone_on_stdout_whatever_the_env_prints(run_copy, cli):
    edit(run_copy / "config.yaml", "kwargs: {}", "kwargs: {chatty: true}")
    result = cli("evaluate", run_copy, "--episodes", 37, "--json")
    printed = json.loads(result.out)
    assert (result.code, printed["episodes"], printed["episode_length"]) == (0, 37, 3)
    assert printed["task_return"] == printed["success_rate"] > 0.9


def test_every_episode_is_played_out_and_does_not_depend_on_the_batch(run_copy):
    edit(run_copy / "config.yaml", "tests.toy_envs:Cue-v0", WALK)
    edit(run_copy / "config.yaml", "kwargs: {}", "kwargs: {actions: 2}")
    run = TrainedRun(run_copy)
    alone, batched = (evaluation.play(run, range(25), 0, False, envs) for envs in (1, 7))
    assert alone == batched != evaluation.play(run, range(25), 1, False, 7)
    assert len(alone) == 25


@pytest.mark.parametrize("name", ["a b; $c.mp4", "-i.GIF"])
def test_a_video_has_a_frame_per_observation(trained, cli, tmp_path, name):
    video = tmp_path / "new" / name
    result = cli("evaluate", trained, "--episodes", 7, "--video", video, "--json")
    assert json.loads(result.out)["video_frames"] == 5 * 4
    with imageio.get_reader(video) as reader:
        frames = list(reader.iter_data())
    assert len(frames) == (20 if name.endswith("mp4") else 15)  # a GIF merges the two equal last frames
    assert frames[0][160, 160, :2].max() > 200 > frames[1][160, 160, :3].max()
    assert [path.name for path in video.parent.iterdir()] == [name]


def test_an_endless_episode_is_an_error_not_a_hang(run_copy, monkeypatch):
    edit(run_copy / "config.yaml", "kwargs: {}", "kwargs: {delay: 1000}")
    monkeypatch.setattr(evaluation, "MAX_EPISODE_STEPS", 20)
    with pytest.raises(UserError, match="max_episode_steps"):
        evaluation.evaluate(TrainedRun(run_copy), 1, 0)


def test_changed_frozen_weights_are_refused(run_copy, models, tmp_path):
    path = shutil.copytree(models.gpt2, tmp_path / "lm") / "model.safetensors"
    save_file({name: 1.01 * tensor for name, tensor in load_file(path).items()}, path)
    edit(run_copy / "config.yaml", models.gpt2, str(path.parent))
    with pytest.raises(UserError, match="no longer has the weights"):
        helm_rllib.load_agent(run_copy)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("config.yaml", " small_cnn", " helm_cnn", "does not fit the checkpoint"),
        ("run.json", '"format_version": 2', '"format_version": 99', "upgrade"),
        ("run.json", "{", "", "damaged"),
    ],
)
def test_a_folder_that_does_not_fit_is_refused(run_copy, file, old, new, message):
    edit(run_copy / file, old, new)
    with pytest.raises(UserError, match=message):
        helm_rllib.load_agent(run_copy)
