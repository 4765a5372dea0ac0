"""`python -m benchmarks.against_sb3 [TASK...]`: what our PPO and stable-baselines3's learn at one budget.

Both get stable-baselines3's default settings, and for Pendulum the discount and the rate of its RL Zoo. Each agent then
plays the same 100 episodes with sampled actions. Reacher needs `pip install mujoco`.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import torch

import helm_rllib
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.lookup import find_spec, find_wrapper
from helm_rllib.seeding import Stream, derive_seed

EPISODES = 100
_SHARED = {
    "env_steps": 100_000,
    "resources": {"envs_per_runner": 8},
    "algorithm": {
        "rollout_length": 256,
        "minibatches": 32,
        "epochs": 10,
        "gae_lambda": 0.95,
        "entropy_coefficient": 0,
        "weight_decay": 0,
        "standardise_advantages": "minibatch",
    },
}
_IN_FIVE_STEPS = {"id": "gymnasium.wrappers:DiscretizeAction", "kwargs": {"bins": 5, "multidiscrete": True}}
TASKS: dict[str, dict[str, Any]] = {
    "CartPole": {"env.id": "CartPole-v1"},
    "Pendulum": {"env.id": "Pendulum-v1", "algorithm.gamma": 0.9, "algorithm.learning_rate": 1e-3},
    "Reacher": {"env.id": "Reacher-v5", "env.wrappers": [_IN_FIVE_STEPS]},
}


def ours(experiment: Experiment) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run = helm_rllib.train(experiment, Path(folder) / "run")
        return float(evaluate(TrainedRun(run), EPISODES, experiment.seed).summary["task_return"])


def theirs(experiment: Experiment) -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    def plain_env() -> gym.Env:
        env = gym.make(find_spec(experiment.env.id))
        for wrapper in experiment.env.wrappers:
            env = find_wrapper(wrapper.id)(env, **wrapper.kwargs)
        return env

    settings, seed = experiment.algorithm, experiment.seed
    envs = make_vec_env(plain_env, experiment.resources.envs, seed=1000 * seed)
    model = PPO(
        "MlpPolicy",
        envs,
        settings.learning_rate,
        settings.rollout_length,
        gamma=settings.gamma,
        seed=1000 * seed,
        device="cpu",
    ).learn(experiment.env_steps)
    env, returns = plain_env(), []
    for number in range(EPISODES):
        observation, _ = env.reset(seed=derive_seed(seed, Stream.EVALUATION_ENV, number))
        rewards, is_over = [], False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(model.predict(observation)[0])
            rewards.append(float(reward))
            is_over = terminated or truncated
        returns.append(sum(rewards))
    return fmean(returns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--only", choices=["ours", "theirs"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    for task in options.tasks:
        for seed in options.seeds:
            experiment = helm_rllib.load_experiment(_SHARED, TASKS[task] | {"seed": seed})
            contenders = [each for each in (ours, theirs) if options.only in (None, each.__name__)]
            print(
                json.dumps({"task": task, "seed": seed, **{each.__name__: each(experiment) for each in contenders}}),
                flush=True,
            )


if __name__ == "__main__":
    main()
