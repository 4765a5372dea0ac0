"""Playing fresh episodes with a trained agent."""

import contextlib
import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from helm_rllib.agent.acting import BatchedAgent, TrainedPolicy
from helm_rllib.agent.video import VideoWriter, for_watching
from helm_rllib.config.env import EnvSettings
from helm_rllib.cores import sharing_cores
from helm_rllib.envs.endings import OUTCOME
from helm_rllib.envs.guards import OwnGenerators
from helm_rllib.envs.inspection import for_the_same_agent, task_of
from helm_rllib.envs.making import build_env
from helm_rllib.envs.outcomes import Outcome, evidence_in, lines_of, summarise
from helm_rllib.envs.survey import MAX_EPISODE_STEPS
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.networks.actions import choose_action
from helm_rllib.seeding import Stream, derive_seed

VIDEO_EPISODES = 5
_ENVS = 16
_SET_A_LIMIT = "set env.max_episode_steps, as with `evaluate --set env.max_episode_steps=1000`"

Watcher = Callable[[gym.Env, dict[str, Any]], None]


@dataclass
class _Episode:
    generator: np.random.Generator
    observation: dict[str, Any]
    steps: int = 0
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    episodes: list[dict[str, Any]]
    evidence: set[str]  # of what success means, in these episodes


def evaluate(
    run: TrainedPolicy, episodes: int, seed: int, greedy: bool = False, video: Path | None = None
) -> Evaluation:
    """Exactly `episodes` episodes. Each has its own seeds, which training never draws from."""
    settings = run.spec.experiment.env
    outcomes: list[Outcome] = []
    video_facts = {}
    has_trained = run.env_steps > run.spec.experiment.grounding_steps
    may_be_endless = has_trained and not run.checkpoint.progress["episodes"] and not settings.max_episode_steps
    if may_be_endless:
        logging.getLogger("helm_rllib").warning("no episode ended in training; if none can, %s", _SET_A_LIMIT)
    if video:
        with VideoWriter(video, run.spec.task) as writer:
            numbers = range(min(episodes, VIDEO_EPISODES))
            outcomes += play(run, numbers, seed, greedy, 1, writer.add, for_watching(settings, run.spec.task))
        video_facts = {"video": str(video), "video_frames": writer.frames}
    elif may_be_endless:  # one env reaches the limit sooner than many
        outcomes += play(run, range(1), seed, greedy, envs=1)
    outcomes += play(run, range(len(outcomes), episodes), seed, greedy, envs=_ENVS)
    summary = {
        "episodes": len(outcomes),
        **summarise(outcomes, settings, run.evidence),
        "env_steps": run.env_steps,
        "seed": seed,
        "greedy": greedy,
        "models": {role: spec.name for role, spec in run.spec.models},
        **video_facts,
    }
    return Evaluation(summary, _lines(run, outcomes, seed), evidence_in(outcomes))


def _lines(run: TrainedPolicy, outcomes: Sequence[Outcome], seed: int) -> list[dict[str, Any]]:
    return [
        {"episode": number, "env_seed": derive_seed(seed, Stream.EVALUATION_ENV, number), **line}
        for number, line in enumerate(lines_of(outcomes, run.spec.experiment.env, run.evidence))
    ]


def fresh_env(run: TrainedPolicy, settings: EnvSettings, seed: int, slot: int = 0) -> gym.Env:
    make = functools.partial(build_env, settings, run.spec.env_spec)
    return OwnGenerators(make, derive_seed(seed, Stream.EVALUATION_ENV, slot, 0))


def task_in(run: TrainedPolicy, env: gym.Env) -> Task:
    """It refuses an env that the agent cannot play."""
    settings = run.spec.experiment.env
    return for_the_same_agent(run.spec.task, task_of(env, settings), settings)


def begin_episode(env: gym.Env, seed: int, number: int) -> tuple[Any, dict[str, Any], np.random.Generator]:
    """The first observation and info of a numbered episode, and the generator of its actions."""
    observation, info = env.reset(seed=derive_seed(seed, Stream.EVALUATION_ENV, number))
    return observation, info, np.random.default_rng(derive_seed(seed, Stream.EVALUATION_ACTIONS, number))


def play(
    run: TrainedPolicy,
    numbers: range,
    seed: int,
    greedy: bool,
    envs: int,
    watch: Watcher | None = None,
    settings: EnvSettings | None = None,
) -> list[Outcome]:
    """Play every numbered episode to its end. Keeping the first to finish would favour short episodes."""
    settings = settings or run.spec.experiment.env
    waiting = iter(numbers)
    started: list[_Episode] = []

    def begin(env: gym.Env, number: int) -> _Episode:
        observation, _, generator = begin_episode(env, seed, number)
        started.append(_Episode(generator, observation))
        if watch:
            watch(env, observation)
        return started[-1]

    if not numbers:
        return []
    with contextlib.ExitStack() as stack:
        stack.enter_context(seeded_initialisation(seed))  # for an env that draws from torch's generator
        worlds = [stack.enter_context(fresh_env(run, settings, seed, slot)) for slot in numbers[:envs]]
        task = task_in(run, worlds[0])
        actor = stack.enter_context(contextlib.closing(BatchedAgent(run, len(worlds), task)))
        slots = [begin(env, next(waiting)) for env in worlds]
        while any(episode.outcome is None for episode in slots):
            with sharing_cores():
                logits = actor.logits([episode.observation for episode in slots], [episode.steps for episode in slots])
            for slot, (env, episode) in enumerate(zip(worlds, slots, strict=True)):
                if episode.outcome is None:
                    action = choose_action(task.spec.actions, logits[slot], episode.generator, greedy)
                    _advance(env, episode, task.env_action(action), settings)
                    if watch:
                        watch(env, episode.observation)
                if episode.outcome is not None and (number := next(waiting, None)) is not None:
                    slots[slot] = begin(env, number)
    return [episode.outcome for episode in started if episode.outcome is not None]


def _advance(env: gym.Env, episode: _Episode, action: Any, settings: EnvSettings) -> None:
    episode.observation, _, terminated, truncated, info = env.step(action)
    episode.steps += 1
    if terminated or truncated:
        episode.outcome = info[OUTCOME]
    elif episode.steps >= MAX_EPISODE_STEPS and not settings.max_episode_steps:
        raise UserError(f"an episode has not ended after {MAX_EPISODE_STEPS:,} steps; {_SET_A_LIMIT}")
