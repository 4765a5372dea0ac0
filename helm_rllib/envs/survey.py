"""What random play shows of a task: the facts that `try` chooses by, and the scores that an agent must beat."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.endings import OUTCOME
from helm_rllib.envs.goals import plain_words
from helm_rllib.envs.guards import OwnGenerators
from helm_rllib.envs.inspection import inspect_task, task_of
from helm_rllib.envs.making import build_env
from helm_rllib.envs.outcomes import Outcome, summarise
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.seeding import Stream, derive_seed

SURVEY_STEPS = 8192
MAX_EPISODE_STEPS = 100_000  # unless env.max_episode_steps is set


@dataclass(frozen=True)
class Survey:
    task: Task
    episodes: int  # that ended
    longest_episode: int  # of those
    success_rate: float | None
    signals: int  # steps that tell better play from worse
    new_share: float  # of the frames, or without an image of the vectors: those that had not been seen
    captions_name_goals: bool  # every step has a caption, and some have a word of their goal
    step_seconds: float


def count_signals(rewards: list[float], terminations: list[bool]) -> int:
    """A reward says something if it is not the commonest. If that is not 0, so does an ending, which stops it."""
    [(usual, _)] = Counter(rewards).most_common(1)
    return sum(reward != usual or (ends and usual != 0) for reward, ends in zip(rewards, terminations, strict=True))


def survey(settings: EnvSettings) -> Survey:
    """Only `step_seconds` differs from one call to the next."""
    task = inspect_task(settings)
    generator = np.random.default_rng(0)
    rewards: list[float] = []
    terminations: list[bool] = []
    outcomes: list[Outcome] = []
    frames: set[int] = set()
    texts: set[tuple[Any, Any]] = set()  # captions with their goals
    with OwnGenerators(lambda: build_env(settings), seed=0) as env:
        observation, info = env.reset(seed=0)
        started = time.perf_counter()
        for _ in range(SURVEY_STEPS):
            frames.add(hash(task.frozen_input(task.policy_inputs(observation)).tobytes()))
            caption = info.get("caption")
            texts.add((caption if isinstance(caption, str) else None, observation.get("goal")))
            observation, reward, terminated, truncated, info = env.step(task.env_action(task.random_action(generator)))
            rewards.append(float(reward))
            terminations.append(terminated)
            if terminated or truncated:
                outcomes.append(info[OUTCOME])
                observation, info = env.reset()
        seconds = time.perf_counter() - started
    return Survey(
        task,
        episodes=len(outcomes),
        longest_episode=max((outcome.length for outcome in outcomes), default=0),
        success_rate=summarise(outcomes, settings)["success_rate"],
        signals=count_signals(rewards, terminations),
        new_share=len(frames) / SURVEY_STEPS,
        captions_name_goals=all(None not in pair for pair in texts)
        and any(plain_words(caption) & plain_words(goal) for caption, goal in texts),
        step_seconds=seconds / SURVEY_STEPS,
    )


def random_outcomes(settings: EnvSettings, episodes: int, seed: int = 0) -> list[Outcome]:
    """Of the episodes that `evaluate` plays with this seed."""
    generator = np.random.default_rng(seed)
    outcomes = []
    with OwnGenerators(lambda: build_env(settings), seed) as env:
        task = task_of(env, settings)
        for number in range(episodes):
            env.reset(seed=derive_seed(seed, Stream.EVALUATION_ENV, number))
            for _ in range(settings.max_episode_steps or MAX_EPISODE_STEPS):
                _, _, terminated, truncated, info = env.step(task.env_action(task.random_action(generator)))
                if terminated or truncated:
                    outcomes.append(info[OUTCOME])
                    break
            else:
                raise UserError(f"an episode outlasts {MAX_EPISODE_STEPS:,} steps; set env.max_episode_steps")
    return outcomes
