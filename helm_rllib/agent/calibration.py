"""The statistics of a frozen memory, fitted once on the frames of a random policy."""

import contextlib
import logging
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from helm_rllib.agent.blueprint import Blueprint
from helm_rllib.agent.protocol import Backend, Models
from helm_rllib.agent.task import build_env
from helm_rllib.config.schema import AlignedMemory, AttendingMemory, FrozenMemory
from helm_rllib.errors import UserError
from helm_rllib.memory.bridge import METHODS, attention_settings, fit_bridge, fit_moments
from helm_rllib.seeding import Stream, derive_seed

CALIBRATION_ENVS = 16


def calibrate(blueprint: Blueprint, backend: Backend, name: str) -> Blueprint:
    """The blueprint with its statistics. These env steps train nothing, and do not count in `env_steps`."""
    memory, seed = blueprint.experiment.memory, blueprint.experiment.seed
    if not isinstance(memory, FrozenMemory):
        return blueprint
    envs, alignment = CALIBRATION_ENVS, fit_alignment(blueprint, backend)
    played = [random_play(blueprint, slot, math.ceil(memory.calibration_steps / envs)) for slot in range(envs)]
    rollout = [tuple(zip(*moment, strict=True)) for moment in zip(*played, strict=True)]  # (frames, steps) per time

    encoder_only = replace(blueprint, models=Models(bonus_encoder=blueprint.models.memory_encoder))
    with contextlib.closing(encoder_only.perception(backend, name, envs)) as perception:
        embeddings = [perception.step(frames, steps, range(envs)).bonus_embeddings for frames, steps in rollout]
    language = blueprint.infos["language_model"]
    fitted = fit_bridge(
        METHODS[memory.method],
        torch.from_numpy(np.array(embeddings)).flatten(0, 1),
        torch.tensor(language.token_mean),
        torch.tensor(language.token_std),
        torch.Generator().manual_seed(derive_seed(seed, Stream.BRIDGE)),
        alignment,
    )
    if isinstance(memory, AttendingMemory | AlignedMemory):
        fitted |= attention_settings(memory.inverse_temperature, memory.similarity)

    bridged = replace(blueprint, statistics={key: tensor.numpy() for key, tensor in fitted.items()})
    if not memory.standardise_history:
        return bridged
    with contextlib.closing(bridged.without_bonus().perception(backend, name, envs)) as perception:
        histories = [perception.step(frames, steps).history for frames, steps in rollout]
    mean, std = fit_moments(torch.from_numpy(np.array(histories)).flatten(0, 1))
    return replace(bridged, statistics={**bridged.statistics, "history_mean": mean.numpy(), "history_std": std.numpy()})


def fit_alignment(blueprint: Blueprint, backend: Backend) -> Tensor | None:
    memory, infos = blueprint.experiment.memory, blueprint.infos
    if not isinstance(memory, AlignedMemory):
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
    return torch.tensor(backend.align(blueprint.models, memory.mapping))


def random_play(blueprint: Blueprint, slot: int, count: int) -> list[tuple[np.ndarray, int]]:
    """`count` frames of one env, each with its step number."""
    seed, task = blueprint.experiment.seed, blueprint.task
    actions = np.random.default_rng(derive_seed(seed, Stream.CALIBRATION_ACTIONS, slot))
    with build_env(blueprint.experiment.env, task.module_folder, blueprint.env_spec) as env:
        frames, done = [(env.reset(seed=derive_seed(seed, Stream.CALIBRATION_ENV, slot))[0]["image"], 0)], False
        while len(frames) < count:
            if done:
                frames.append((env.reset()[0]["image"], 0))
                done = False
            else:
                observation, _, terminated, truncated, _ = env.step(actions.integers(task.actions))
                frames.append((observation["image"], frames[-1][1] + 1))
                done = terminated or truncated
    return frames
