"""What random play shows of a task: the facts that `try` chooses by, and the scores that an agent must beat."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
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
BRIEFING_STEPS = 8
_BRIEFED_EPISODES = 4


@dataclass(frozen=True)
class Survey:
    task: Task
    has_time_limit: bool  # one that is declared, or that an episode reached
    longest_episode: int  # of those that ended, or 0
    success_rate: float | None
    signals: int  # steps that tell better play from worse
    only_costs: bool  # no step paid above 0, and no episode ended but by time
    new_share: float  # of the frames, or without an image of the vectors: those that had not been seen
    captions_name_goals: bool  # every step has a caption, and they have the words that tell goals apart
    step_seconds: float
    has_briefing: bool = False


def count_signals(rewards: list[float], terminations: list[bool], returns: list[float]) -> int:
    """A reward says something if it is not the commonest. If that is not 0, so does an ending, which stops it.

    Neither does if every episode comes to the same return.
    """
    if len(returns) > 1 and len(set(returns)) == 1:
        return 0
    [(usual, _)] = Counter(rewards).most_common(1)
    return sum(reward != usual or (ends and usual != 0) for reward, ends in zip(rewards, terminations, strict=True))


def captions_name_goals(captions: set[str | None], goals: set[str | None]) -> bool:
    """Whether most of the words that differ between goals also differ between captions."""

    def differing(texts: set[str | None]) -> set[str]:
        words = [plain_words(text or "") for text in texts]
        return set.union(*words) - set.intersection(*words)

    asked = differing(goals)
    return None not in captions and 2 * len(asked & differing(captions)) > len(asked)


def has_briefing(env: gym.Env, task: Task) -> bool:
    """Whether episodes open by showing something: the first frames change, differ by episode, and heed no action."""
    generator = np.random.default_rng(0)

    def opening(seed: int) -> tuple[int, ...]:
        seen = [_frame_hash(task, env.reset(seed=seed)[0])]
        for _ in range(BRIEFING_STEPS):
            observation, _, terminated, truncated, _ = env.step(task.env_action(task.random_action(generator)))
            if terminated or truncated:
                return ()
            seen.append(_frame_hash(task, observation))
        return tuple(seen)

    openings = set()
    for seed in range(_BRIEFED_EPISODES):
        if len(set(first := opening(seed))) < 2 or opening(seed) != first:
            return False
        openings.add(first)
    return len(openings) > 1


def _frame_hash(task: Task, observation: Any) -> int:
    return hash(task.frozen_input(task.policy_inputs(observation)).tobytes())


def survey(settings: EnvSettings) -> Survey:
    """Only `step_seconds` differs from one call to the next."""
    task = inspect_task(settings)
    generator = np.random.default_rng(0)
    rewards: list[float] = []
    terminations: list[bool] = []
    outcomes: list[Outcome] = []
    frames: set[int] = set()
    captions: set[str | None] = set()
    goals: set[str | None] = set()
    with OwnGenerators(lambda: build_env(settings), seed=0) as env:
        observation, info = env.reset(seed=0)
        started = time.perf_counter()
        for _ in range(SURVEY_STEPS):
            frames.add(_frame_hash(task, observation))
            caption = info.get("caption")
            captions.add(caption if isinstance(caption, str) else None)
            goals.add(observation.get("goal"))
            observation, reward, terminated, truncated, info = env.step(task.env_action(task.random_action(generator)))
            rewards.append(float(reward))
            terminations.append(terminated)
            if terminated or truncated:
                outcomes.append(info[OUTCOME])
                observation, info = env.reset()
        seconds = time.perf_counter() - started
        declares_a_limit = bool(settings.max_episode_steps or (env.spec and env.spec.max_episode_steps))
        is_briefed = has_briefing(env, task)
    return Survey(
        task,
        has_time_limit=declares_a_limit or not all(outcome.terminated for outcome in outcomes),
        longest_episode=max((outcome.length for outcome in outcomes), default=0),
        success_rate=summarise(outcomes, settings)["success_rate"],
        signals=count_signals(rewards, terminations, [outcome.task_return for outcome in outcomes]),
        only_costs=max(rewards) <= 0 and not any(terminations),
        new_share=len(frames) / SURVEY_STEPS,
        captions_name_goals=captions_name_goals(captions, goals),
        step_seconds=seconds / SURVEY_STEPS,
        has_briefing=is_briefed,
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
