"""Playing one episode, and what the policy would have done in it without its memory."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from helm_rllib.agent.acting import BatchedAgent, TrainedRun
from helm_rllib.agent.evaluation import Watcher, begin_episode
from helm_rllib.algorithms.q_learning import unsquash
from helm_rllib.analysis.inspector.actions import shares_of
from helm_rllib.envs.endings import OUTCOME
from helm_rllib.envs.outcomes import Outcome
from helm_rllib.networks.actions import choose_action

_WIPES_AT_ONCE = 16


@dataclass
class Episode:
    """T decisions, and the T + 1 observations and infos around them."""

    observations: list[dict[str, Any]] = field(default_factory=list)
    infos: list[dict[str, Any]] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)  # as the policy gave them
    rewards: list[float] = field(default_factory=list)
    probabilities: list[np.ndarray] = field(default_factory=list)  # of `shares_of`
    values: list[np.ndarray] = field(default_factory=list)  # [heads] each
    outcome: Outcome | None = None  # None if it was cut short

    def __len__(self) -> int:
        return len(self.actions)


def play_episode(
    run: TrainedRun, env: gym.Env, seed: int, max_steps: int, wipe_at: int | None = None, watch: Watcher | None = None
) -> Episode:
    """The first episode of `evaluate --seed`. From `wipe_at` on, the agent acts as if the episode had begun there."""
    task = run.spec.task
    episode, is_over = Episode(), False
    observation, info, generator = begin_episode(env, seed, 0)
    with contextlib.closing(BatchedAgent(run, envs=1)) as actor:
        while True:
            episode.observations.append(observation)
            # An env may write its next position into the same array.
            episode.infos.append(
                {key: x.copy() if isinstance(x, np.ndarray | list | dict) else x for key, x in info.items()}
            )
            if watch:
                watch(env, observation)
            if is_over or (t := len(episode)) == max_steps:
                break
            [logits], [values] = actor.step([observation], [t if wipe_at is None or t < wipe_at else t - wipe_at])
            episode.probabilities.append(shares_of(task, logits))
            episode.values.append((unsquash(values) if run.policy.spec.learns_q else values).numpy())
            episode.actions.append(choose_action(task.spec.actions, logits, generator, greedy=False))
            observation, reward, terminated, truncated, info = env.step(task.env_action(episode.actions[-1]))
            episode.rewards.append(float(reward))
            is_over = terminated or truncated
    episode.outcome = info[OUTCOME] if is_over else None
    return episode


def after_wipes(run: TrainedRun, episode: Episode, wipes: Sequence[int]) -> dict[int, np.ndarray]:
    """For each wipe at step w, the probabilities [T - w, A] on the same observations from there on."""
    results, end = dict[int, np.ndarray](), len(episode)
    for start in range(0, len(wipes), _WIPES_AT_ONCE):
        chunk = wipes[start : start + _WIPES_AT_ONCE]
        with contextlib.closing(BatchedAgent(run, len(chunk))) as actor:
            logits = [
                actor.logits([episode.observations[min(wipe + age, end)] for wipe in chunk], [age] * len(chunk))
                for age in range(end - min(chunk))
            ]
        rows = shares_of(run.spec.task, torch.stack(logits, dim=1))
        results |= {wipe: row[: end - wipe] for wipe, row in zip(chunk, rows, strict=True)}
    return results
