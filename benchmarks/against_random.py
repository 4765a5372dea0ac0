"""`python benchmarks/against_random.py EPISODES RUN...`: success beside a random policy's, on the same episodes."""

import sys

import numpy as np
from scipy.stats import binomtest

from helm_rllib.agent.agent import TrainedRun
from helm_rllib.agent.evaluation import play
from helm_rllib.agent.task import build_env
from helm_rllib.config.schema import Env
from helm_rllib.seeding import Stream, derive_seed


def random_successes(settings: Env, actions: int, episodes: int) -> int:
    successes, generator = 0, np.random.default_rng(0)
    with build_env(settings) as env:
        for number in range(episodes):
            env.reset(seed=derive_seed(0, Stream.EVALUATION_ENV, number))
            terminated = truncated = False
            while not (terminated or truncated):
                _, _, terminated, truncated, info = env.step(generator.integers(actions))
            successes += bool(info.get("is_success"))
    return successes


def report(name: str, successes: int, episodes: int) -> None:
    low, high = binomtest(successes, episodes).proportion_ci(method="wilson")
    print(f"{name}: {successes} of {episodes} = {successes / episodes:.1%} (95%: {low:.1%} to {high:.1%})", flush=True)


def main(episodes: int, paths: list[str]) -> None:
    tasks = {}
    for path in paths:
        run = TrainedRun(path)
        outcomes = play(run, range(episodes), seed=0, greedy=False, envs=min(episodes, 32))
        name = f"{path}, {run.env_steps:,} steps, {[spec.name for _, spec in run.blueprint.models]}"
        report(name, sum(bool(outcome.success) for outcome in outcomes), episodes)
        tasks[repr(run.blueprint.experiment.env)] = run.blueprint
    for blueprint in tasks.values():
        env = blueprint.experiment.env
        report(f"random policy, {env.id}", random_successes(env, blueprint.task.actions, episodes), episodes)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
