"""The statistics of a frozen memory, fitted once on the frames of a random policy."""

import contextlib
import logging
import math
from collections.abc import Mapping
from dataclasses import replace

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec
from torch import Tensor

from helm_rllib.agent.spec import AgentSpec
from helm_rllib.config.schema import AlignedMemorySettings, AttendingMemorySettings, EnvSettings, FrozenMemorySettings
from helm_rllib.envs.task import Task, build_env
from helm_rllib.errors import UserError
from helm_rllib.memory.bridge import METHODS, attention_settings, fit_bridge, fit_moments
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.serving.protocol import Backend, ModelInfo, Models

CALIBRATION_ENVS = 16

_Frames = list[tuple[np.ndarray, int]]  # each with its step number


def calibrate(spec: AgentSpec, backend: Backend, name: str) -> AgentSpec:
    """The blueprint with its statistics. These env steps train nothing, and do not count in `env_steps`."""
    memory, seed = spec.experiment.memory, spec.experiment.seed
    if not isinstance(memory, FrozenMemorySettings):
        return spec
    envs, alignment = CALIBRATION_ENVS, fit_alignment(memory, spec.models, spec.infos, backend)
    env, count = spec.experiment.env, math.ceil(memory.calibration_steps / envs)
    played = random_play(env, spec.task, seed, count, spec.env_spec)
    rollout = [tuple(zip(*moment, strict=True)) for moment in zip(*played, strict=True)]  # (frames, steps) per time

    encoder_only = replace(spec, models=Models(bonus_encoder=spec.models.memory_encoder))
    with contextlib.closing(encoder_only.client(backend, name, envs)) as client:
        embeddings = [client.step(frames, steps, range(envs)).bonus_embeddings for frames, steps in rollout]
    language = spec.infos["language_model"]
    fitted = fit_bridge(
        METHODS[memory.method],
        torch.from_numpy(np.array(embeddings)).flatten(0, 1),
        torch.tensor(language.token_mean),
        torch.tensor(language.token_std),
        torch.Generator().manual_seed(derive_seed(seed, Stream.BRIDGE)),
        alignment,
    )
    if isinstance(memory, AttendingMemorySettings | AlignedMemorySettings):
        fitted |= attention_settings(memory.inverse_temperature, memory.similarity)

    bridged = replace(spec, statistics={key: tensor.numpy() for key, tensor in fitted.items()})
    if not memory.standardise_history:
        return bridged
    with contextlib.closing(bridged.without_bonus().client(backend, name, envs)) as client:
        histories = [client.step(frames, steps).history for frames, steps in rollout]
    mean, std = fit_moments(torch.from_numpy(np.array(histories)).flatten(0, 1))
    return replace(bridged, statistics={**bridged.statistics, "history_mean": mean.numpy(), "history_std": std.numpy()})


def fit_alignment(
    memory: FrozenMemorySettings, models: Models, infos: Mapping[str, ModelInfo], backend: Backend
) -> Tensor | None:
    if not isinstance(memory, AlignedMemorySettings):
        return None
    if (image := infos["memory_encoder"].width) != (text := infos["alignment_encoder"].width):
        raise UserError(
            f"memory.image_encoder has {image} features and memory.text_encoder {text}, so they share no space; "
            "choose the two towers of one model"
        )
    if memory.text_encoder not in (None, memory.image_encoder):
        logging.getLogger("helm_rllib").warning(
            "shelm's map keeps an image's meaning only if %s was trained with %s",
            memory.image_encoder,
            memory.text_encoder,
        )
    return torch.tensor(backend.align(models, memory.mapping))


def random_play(settings: EnvSettings, task: Task, seed: int, count: int, spec: EnvSpec | None = None) -> list[_Frames]:
    """`count` frames for each of the calibration's env slots. One env plays them in turn, since making one is slow."""
    with build_env(settings, task.module_folder, spec) as env:
        return [_play(env, task.actions, seed, slot, count) for slot in range(CALIBRATION_ENVS)]


def _play(env: gym.Env, actions: int, seed: int, slot: int, count: int) -> _Frames:
    generator = np.random.default_rng(derive_seed(seed, Stream.CALIBRATION_ACTIONS, slot))
    frames, done = [(env.reset(seed=derive_seed(seed, Stream.CALIBRATION_ENV, slot))[0]["image"], 0)], False
    while len(frames) < count:
        if done:
            frames.append((env.reset()[0]["image"], 0))
            done = False
        else:
            observation, _, terminated, truncated, _ = env.step(generator.integers(actions))
            frames.append((observation["image"], frames[-1][1] + 1))
            done = terminated or truncated
    return frames
