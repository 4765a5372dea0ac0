"""Playing fresh episodes with a trained agent."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from helm_rllib.agent.acting import BatchedAgent, TrainedRun, choose_action
from helm_rllib.agent.video import VideoWriter
from helm_rllib.cores import sharing_cores
from helm_rllib.envs.outcomes import Outcome, outcome_of, summarise
from helm_rllib.envs.task import build_env
from helm_rllib.errors import UserError
from helm_rllib.seeding import Stream, derive_seed

VIDEO_EPISODES = 5
MAX_EPISODE_STEPS = 100_000
_ENVS = 16

Watcher = Callable[[gym.Env, dict[str, Any]], None]


@dataclass
class _Episode:
    generator: np.random.Generator
    observation: dict[str, Any]
    steps: int = 0
    task_return: float = 0.0
    outcome: Outcome | None = None


def evaluate(
    run: TrainedRun, episodes: int, seed: int, greedy: bool = False, video: Path | None = None
) -> dict[str, Any]:
    """The means over exactly `episodes` episodes. Each has its own seeds, which training never draws from."""
    env, outcomes, video_facts = run.spec.experiment.env, [], {}
    if video:
        with VideoWriter(video) as writer:
            outcomes += play(run, range(min(episodes, VIDEO_EPISODES)), seed, greedy, envs=1, watch=writer.add)
        video_facts = {"video": str(video), "video_frames": writer.frames}
    outcomes += play(run, range(len(outcomes), episodes), seed, greedy, envs=_ENVS)
    return {
        "episodes": len(outcomes),
        **summarise(outcomes, env.has_success, env.return_range),
        "env_steps": run.env_steps,
        "status": run.status,
        "seed": seed,
        "greedy": greedy,
        "models": {role: spec.name for role, spec in run.spec.models},
        **video_facts,
    }


def begin_episode(env: gym.Env, seed: int, number: int) -> tuple[Any, dict[str, Any], np.random.Generator]:
    """The first observation and info of a numbered episode, and the generator of its actions."""
    observation, info = env.reset(seed=derive_seed(seed, Stream.EVALUATION_ENV, number))
    return observation, info, np.random.default_rng(derive_seed(seed, Stream.EVALUATION_ACTIONS, number))


def play(
    run: TrainedRun, numbers: range, seed: int, greedy: bool, envs: int, watch: Watcher | None = None
) -> list[Outcome]:
    """Play every numbered episode to its end. Keeping the first to finish would favour short episodes."""
    experiment = run.spec.experiment
    waiting, started = iter(numbers), []

    def begin(env: gym.Env, number: int) -> _Episode:
        observation, _, generator = begin_episode(env, seed, number)
        started.append(_Episode(generator, observation))
        if watch:
            watch(env, observation)
        return started[-1]

    with contextlib.ExitStack() as stack:
        count = min(envs, len(numbers))
        worlds = [stack.enter_context(build_env(experiment.env, run.spec.task.module_folder)) for _ in range(count)]
        actor = stack.enter_context(contextlib.closing(BatchedAgent(run, count)))
        slots = [begin(env, next(waiting)) for env in worlds]
        while any(episode.outcome is None for episode in slots):
            with sharing_cores():
                logits = actor.logits([episode.observation for episode in slots], [episode.steps for episode in slots])
            for slot, (env, episode) in enumerate(zip(worlds, slots, strict=True)):
                if episode.outcome is None:
                    _advance(env, episode, choose_action(logits[slot], episode.generator, greedy))
                    if watch:
                        watch(env, episode.observation)
                if episode.outcome is not None and (number := next(waiting, None)) is not None:
                    slots[slot] = begin(env, number)
    return [episode.outcome for episode in started if episode.outcome is not None]


def _advance(env: gym.Env, episode: _Episode, action: int) -> None:
    episode.observation, reward, terminated, truncated, info = env.step(action)
    episode.steps += 1
    episode.task_return += float(reward)
    if terminated or truncated:
        episode.outcome = outcome_of(episode.task_return, episode.steps, info)
    elif episode.steps >= MAX_EPISODE_STEPS:
        raise UserError(
            f"an episode has not ended after {MAX_EPISODE_STEPS} steps; set env.max_episode_steps in config.yaml"
        )
