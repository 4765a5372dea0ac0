"""`python -m benchmarks.against_random EPISODES RUN...`: success beside a random policy's, on the same episodes."""

import sys

from scipy.stats import binomtest

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.evaluation import play
from helm_rllib.envs.outcomes import Outcome
from helm_rllib.envs.survey import random_outcomes


def report(name: str, outcomes: list[Outcome]) -> None:
    successes, episodes = sum(bool(outcome.success) for outcome in outcomes), len(outcomes)
    low, high = binomtest(successes, episodes).proportion_ci(method="wilson")
    print(f"{name}: {successes} of {episodes} = {successes / episodes:.1%} (95%: {low:.1%} to {high:.1%})", flush=True)


def main(episodes: int, paths: list[str]) -> None:
    tasks = {}
    for path in paths:
        run = TrainedRun(path)
        outcomes = play(run, range(episodes), seed=0, greedy=False, envs=min(episodes, 32))
        name = f"{path}, {run.env_steps:,} steps, {[spec.name for _, spec in run.spec.models]}"
        report(name, outcomes)
        tasks[repr(run.spec.experiment.env)] = run.spec
    for spec in tasks.values():
        env = spec.experiment.env
        report(f"random policy, {env.id}", random_outcomes(env, episodes))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
