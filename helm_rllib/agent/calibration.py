"""The statistics of frozen models' outputs and of `patch_cnn`'s patches, fitted once on a random policy's frames."""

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
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.memory import AlignedMemorySettings, AttendingMemorySettings, BagSettings, FrozenMemorySettings
from helm_rllib.envs.guards import OwnGenerators
from helm_rllib.envs.making import build_env
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.memory.bag import fit_bag
from helm_rllib.memory.bridge import METHODS, attention_settings, fit_bridge, fit_moments, standardise
from helm_rllib.memory.components import fit_components
from helm_rllib.networks.patch_cnn import PatchCNN, patch_prefix
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.serving.client import FrozenOutputs
from helm_rllib.serving.protocol import Backend, ModelInfo, Models, ModelSpec

CALIBRATION_ENVS = 16
_USUAL_STEPS = 2048  # where the memory asks for none

_Frames = list[tuple[np.ndarray, int]]  # each with its step number
_Inputs = list[tuple[dict[str, np.ndarray], int]]


def needs_calibration(spec: AgentSpec) -> bool:
    return bool(spec.models.memory_encoder or spec.models.policy_encoder or _images_in_patches(spec))


def calibrate(spec: AgentSpec, backend: Backend, name: str) -> AgentSpec:
    """The spec with its statistics. These env steps train nothing, and do not count in `env_steps`."""
    if not needs_calibration(spec):
        return spec
    memory = spec.experiment.memory
    play = _RandomPlay(spec, backend, name)
    statistics: dict[str, np.ndarray] = {}
    for image in _images_in_patches(spec):
        with torch.random.fork_rng(devices=[]):
            fitted = PatchCNN(None, spec.task.spec.observations[image]).fit(play.inputs(image))
        statistics |= {patch_prefix(image) + key: array for key, array in fitted.items()}
    if spec.models.policy_encoder:
        mean, std = fit_moments(play.embeddings(spec.models.policy_encoder))
        statistics |= {"features_mean": mean.numpy(), "features_std": std.numpy()}
    if isinstance(memory, BagSettings):
        statistics |= fit_bag(play.embeddings(spec.models.memory_encoder).numpy(), memory.components)
    if isinstance(memory, FrozenMemorySettings):
        statistics |= _bridge(spec, memory, play, backend)
        if memory.standardise_history or memory.history_components:
            statistics |= _fit_history(memory, play.histories(statistics))
    return replace(spec, statistics=statistics)


def _images_in_patches(spec: AgentSpec) -> list[str]:
    """Those that a `patch_cnn` reads. A bonus sees only the first."""
    images = list(spec.task.images)
    if spec.experiment.policy.encoder == "patch_cnn":
        return images
    return images[:1] if getattr(spec.experiment.exploration, "encoder", None) == "patch_cnn" else []


class _RandomPlay:
    """The frames of a random policy, and what the frozen models make of them, as [N, D]."""

    def __init__(self, spec: AgentSpec, backend: Backend, name: str) -> None:
        self._spec = spec
        self._backend = backend
        self._name = name
        experiment = spec.experiment
        count = math.ceil(getattr(experiment.memory, "calibration_steps", _USUAL_STEPS) / CALIBRATION_ENVS)
        played = _random_inputs(experiment.env, spec.task, experiment.seed, count, spec.env_spec)
        self._moments = list(zip(*played, strict=True))

    def inputs(self, name: str) -> np.ndarray:
        return np.stack([inputs[name] for moment in self._moments for inputs, _ in moment])

    def embeddings(self, model: ModelSpec | None) -> Tensor:
        outputs = self._outputs(Models(bonus_encoder=model), {})
        return torch.from_numpy(np.concatenate([each.bonus_embeddings for each in outputs]))

    def histories(self, statistics: dict[str, np.ndarray]) -> Tensor:
        outputs = self._outputs(replace(self._spec.models, bonus_encoder=None, policy_encoder=None), statistics)
        return torch.from_numpy(np.concatenate([each.inputs["history"] for each in outputs]))

    def _outputs(self, models: Models, statistics: dict[str, np.ndarray]) -> list[FrozenOutputs]:
        spec = replace(self._spec, models=models, statistics=statistics)
        frame_of = spec.task.frozen_input
        with contextlib.closing(spec.client(self._backend, self._name, CALIBRATION_ENVS)) as client:
            return [
                client.step([frame_of(inputs) for inputs, _ in moment], [age for _, age in moment], range(len(moment)))
                for moment in self._moments
            ]


def _fit_history(memory: FrozenMemorySettings, histories: Tensor) -> dict[str, np.ndarray]:
    fitted = {}
    if memory.standardise_history:
        mean, std = fit_moments(histories)
        fitted = {"history_mean": mean.numpy(), "history_std": std.numpy()}
        histories = standardise(histories, mean, std)
    if memory.history_components:
        centre, whitening = fit_components(histories.numpy(), memory.history_components)
        fitted |= {"history_centre": centre, "history_whitening": whitening}
    return fitted


def _bridge(
    spec: AgentSpec, memory: FrozenMemorySettings, play: _RandomPlay, backend: Backend
) -> dict[str, np.ndarray]:
    alignment = fit_alignment(memory, spec.models, spec.infos, backend)
    language = spec.infos["language_model"]
    fitted = fit_bridge(
        METHODS[memory.method],
        play.embeddings(spec.models.memory_encoder),
        torch.tensor(language.token_mean),
        torch.tensor(language.token_std),
        torch.Generator().manual_seed(derive_seed(spec.experiment.seed, Stream.BRIDGE)),
        alignment,
    )
    if isinstance(memory, AttendingMemorySettings | AlignedMemorySettings):
        fitted |= attention_settings(memory.inverse_temperature, memory.similarity)
    return {key: tensor.numpy() for key, tensor in fitted.items()}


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


def random_play(settings: EnvSettings, task: Task, seed: int, count: int) -> list[_Frames]:
    """`count` frames for each of the calibration's env slots."""
    played = _random_inputs(settings, task, seed, count, None)
    return [[(task.frozen_input(inputs), age) for inputs, age in slot] for slot in played]


def _random_inputs(settings: EnvSettings, task: Task, seed: int, count: int, spec: EnvSpec | None) -> list[_Inputs]:
    """One env plays the slots in turn, since making one is slow."""
    with OwnGenerators(lambda: build_env(settings, spec), derive_seed(seed, Stream.CALIBRATION_ENV)) as env:
        return [_play(env, task, seed, slot, count) for slot in range(CALIBRATION_ENVS)]


def _play(env: gym.Env, task: Task, seed: int, slot: int, count: int) -> _Inputs:
    generator = np.random.default_rng(derive_seed(seed, Stream.CALIBRATION_ACTIONS, slot))
    seen = [(env.reset(seed=derive_seed(seed, Stream.CALIBRATION_ENV, slot))[0], 0)]
    is_over = False
    while len(seen) < count:
        if is_over:
            seen.append((env.reset()[0], 0))
            is_over = False
        else:
            observation, _, terminated, truncated, _ = env.step(task.env_action(task.random_action(generator)))
            seen.append((observation, seen[-1][1] + 1))
            is_over = terminated or truncated
    return [(task.policy_inputs(observation), age) for observation, age in seen]
