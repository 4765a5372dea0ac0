"""The parts of a bonus that come from an earlier run: a frozen controllable state, or S-LD's captions."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from helm_rllib.agent.acting import BatchedAgent, TrainedRun
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.config.schema import Experiment
from helm_rllib.config.validation import method_class
from helm_rllib.envs.infos import caption_in
from helm_rllib.envs.making import build_env
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.networks.actions import choose_action
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.storage.checkpoints import Arrays
from helm_rllib.storage.run_folder import RunFolder

_ENVS = 16


def _source_method(experiment: Experiment) -> str | None:
    """The method that the earlier run must have; None if the experiment takes nothing from one."""
    if not getattr(experiment.exploration, "source_run", None):
        return None
    method: str | None = method_class("exploration", experiment.exploration)[0].source_method
    return method


def check_source_run(experiment: Experiment, task: Task) -> None:
    if (method := _source_method(experiment)) is None:
        return
    ours: Any = experiment.exploration
    folder = RunFolder(ours.source_run)
    theirs: Any = folder.experiment().exploration
    where = f"exploration.source_run {folder.path}"
    if theirs.method != method:
        raise UserError(f"{where} was trained with {theirs.method}; {ours.method} needs a run of {method}")
    if folder.newest_checkpoint().progress["env_steps"] <= folder.experiment().grounding_steps:
        raise UserError(f"{where} has not trained yet; wait for it, or resume it")
    their_task = Task(**folder.record()["task"]).spec
    if (their_task.frame, their_task.actions) != (task.spec.frame, task.spec.actions):
        raise UserError(f"{where} has other frames or actions than {experiment.env.id}; give a run on a like task")
    takes_its_weights = method == ours.method
    if takes_its_weights and (theirs.encoder, theirs.encoder_settings) != (ours.encoder, ours.encoder_settings):
        raise UserError(f"{where} has the encoder {theirs.encoder}; set exploration.encoder and its settings to that")


@dataclass(frozen=True)
class _SourceRun:
    path: str
    seed: int

    def bonus_arrays(self) -> Arrays:
        return RunFolder(self.path).newest_checkpoint().group("bonus")

    def visits(self, steps: int) -> tuple[np.ndarray, list[str]]:
        return visits(TrainedRun(self.path), math.ceil(steps / _ENVS), self.seed)


def from_source_run(spec: AgentSpec, announce: Callable[[str], object]) -> Arrays:
    """What the bonus takes from the earlier run, if it names one."""
    bonus = spec.new_bonus() if _source_method(spec.experiment) else None
    if bonus is None:
        return {}
    seed = spec.experiment.seed
    return dict(bonus.take_from(_SourceRun(bonus.settings.source_run, seed), seed, announce))


def visits(run: TrainedRun, steps: int, seed: int) -> tuple[np.ndarray, list[str]]:
    """The frames that a trained policy reaches in its own env, with their captions."""
    spec, task = run.spec, run.spec.task
    frames, captions = [], []
    generator = np.random.default_rng(derive_seed(seed, Stream.SHUFFLE))
    with contextlib.ExitStack() as stack:
        envs = [stack.enter_context(build_env(spec.experiment.env)) for _ in range(_ENVS)]
        actor = stack.enter_context(contextlib.closing(BatchedAgent(run, _ENVS)))
        observations = [env.reset(seed=derive_seed(seed, Stream.SHUFFLE, slot))[0] for slot, env in enumerate(envs)]
        ages = [0] * _ENVS
        for _ in range(steps):
            for slot, (env, logits) in enumerate(zip(envs, actor.logits(observations, ages), strict=True)):
                action = choose_action(task.spec.actions, logits, generator, greedy=False)
                observation, _, terminated, truncated, info = env.step(task.env_action(action))
                frames.append(task.policy_inputs(observation)[task.spec.frame_name])
                captions.append(caption_in(info))
                is_over = terminated or truncated
                observations[slot], ages[slot] = (env.reset()[0], 0) if is_over else (observation, ages[slot] + 1)
    return np.stack(frames), captions
