"""The trainable network: an encoder per entry, any trained memory, and the heads."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.algorithms.q_learning import q_values
from helm_rllib.config.memory import CoreSettings
from helm_rllib.faults import is_plug_in
from helm_rllib.frozen.devices import has_native_bfloat16
from helm_rllib.memory.core import build_core, run_core
from helm_rllib.memory.tape import TapeReader, TapeShape
from helm_rllib.networks.actions import FIRST_DEVIATION, output_count
from helm_rllib.networks.distinct import on_distinct, unique_ids
from helm_rllib.networks.encoder import Encoder, encode, encode_rows, initialised
from helm_rllib.networks.grounder import MAPS, OTHER_WORDS, MapNetwork, maps_entry
from helm_rllib.networks.images import ImageNetwork
from helm_rllib.networks.vectors import EmbeddingNetwork, VectorNetwork, build_frame_encoder
from helm_rllib.networks.words import SentenceNetwork
from helm_rllib.specs import Entry, TaskSpec

# By encoder: the hidden width of the actor and of the critic, and the gain of their last layers. With a gain near 1
# the first values are noise the size of a task's reward, and some seeds learn from it never to end an episode.
_USUAL_HEADS = (128, 0.01), (256, 0.01)
_HELM_HEADS = (128, 2**0.5), (512, 2**0.5)
_HEADS = {"helm_cnn": _HELM_HEADS, "helm_small_cnn": _HELM_HEADS, "resnet": ((256, 0.01), (256, 0.01))}


@dataclass(frozen=True)
class PolicySpec:
    task: TaskSpec
    encoder: str = "small_cnn"
    encoder_settings: Mapping[str, Any] = field(default_factory=dict)
    core: CoreSettings | None = None
    frozen_features: int = 0  # the width of a frozen model's embedding of the frame
    history_width: int = 0  # of a frozen memory
    has_bonus_value: bool = False
    values_start_at_zero: bool = False  # so that the task's advantages are exactly 0 until it pays
    learns_q: bool = False  # the logits are the advantages of a duelling head
    precision: str = "float32"
    is_grounded: bool = False
    tape: TapeShape | None = None  # if the history is one

    @property
    def encoded(self) -> dict[str, Entry]:
        """The inputs that have an encoder."""
        sees_pixels = self.encoder != "none"
        entries = {
            name: entry for name, entry in self.task.observations.items() if sees_pixels or entry.kind != "image"
        }
        if self.is_grounded and "goal" in entries:
            entries |= {MAPS: maps_entry(self.task.frame), OTHER_WORDS: entries.pop("goal")}
        return entries | ({"features": Entry("vector", (self.frozen_features,))} if self.frozen_features else {})

    @functools.cached_property
    def inputs(self) -> dict[str, Entry]:
        """All that the policy reads at a step, and so all that is stored with it."""
        widths = {"history": self.history_width}
        if self.core:
            with torch.random.fork_rng(devices=[]):
                widths["state"] = Policy(self).state_size
        return self.encoded | {name: Entry("vector", (width,)) for name, width in widths.items() if width}

    def input_ids(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """`NAME_id` for each of the inputs [N, ...] that tend to repeat: equal rows get equal numbers."""
        return {f"{name}_id": unique_ids(inputs[name]) for name in self.repeating if name in inputs}

    @property
    def repeating(self) -> list[str]:
        return [name for name, entry in self.encoded.items() if entry.kind != "vector"]


def _head(inputs: int, outputs: int, hidden: int, gain: float) -> nn.Sequential:
    first = initialised(nn.Linear(inputs, hidden))
    last = initialised(nn.Linear(hidden, outputs), gain)
    return nn.Sequential(first, nn.LayerNorm(hidden, elementwise_affine=False), nn.ReLU(), last)


def _light_head(inputs: int, outputs: int, hidden: int, gain: float) -> nn.Sequential:
    """With torch's own, smaller, first weights. Under LayerNorm an update then moves it further."""
    first = nn.Linear(inputs, hidden)
    last = initialised(nn.Linear(hidden, outputs), gain)
    return nn.Sequential(first, nn.LayerNorm(hidden, elementwise_affine=False), nn.ReLU(), last)


def _linear_head(inputs: int, outputs: int, _hidden: int, gain: float) -> nn.Sequential:
    """For a vector alone. With a third layer and LayerNorm the policy learns as soon, but then wanders."""
    return nn.Sequential(initialised(nn.Linear(inputs, outputs), gain))


def _silence(head: nn.Sequential) -> None:
    for parameter in head[-1].parameters():
        nn.init.zeros_(parameter)


def _encoder_for(spec: PolicySpec, name: str, entry: Entry) -> Encoder:
    if entry.kind == "image" or name == spec.task.frame_name:
        return build_frame_encoder(spec.encoder, spec.encoder_settings, entry)
    if name == MAPS:
        return MapNetwork(None, entry)
    if entry.kind == "words":
        return SentenceNetwork()
    return (VectorNetwork if name == "vector" else EmbeddingNetwork)(None, entry)


class Policy(nn.Module):
    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        self.spec = spec
        self.value_heads = 1 + spec.has_bonus_value
        self.encoders = {name: _encoder_for(spec, name, entry) for name, entry in spec.encoded.items()}
        for name, encoder in self.encoders.items():
            self.add_module(name, encoder)
        width = sum(encoder.features for encoder in self.encoders.values())
        self.core = build_core(spec.core, width) if spec.core else None
        self.state_size = self.core.state_size if self.core else 0
        if self.core and spec.core:
            width = width * spec.core.skip_connection + self.core.features
        self.tape = TapeReader(spec.tape) if spec.tape else None
        width += self.tape.features if self.tape else spec.history_width
        actor, (critic_width, critic_gain) = _HEADS.get(spec.encoder, _USUAL_HEADS)
        actions = spec.task.actions
        is_box = actions.kind == "box"
        # A dense task's value errors are far larger than the policy's gradient, and would take over a shared network.
        is_apart = isinstance(self.encoders.get("vector"), VectorNetwork) and not spec.core and not spec.learns_q
        head: Callable[..., nn.Sequential] = _light_head if spec.encoder == "patch_cnn" or spec.is_grounded else _head
        if is_apart and width == VectorNetwork.features:
            head = _linear_head
        self.actor = head(width, output_count(actions), *(_USUAL_HEADS[0] if is_box else actor))
        self.log_std = nn.Parameter(torch.full(actions.shape, math.log(FIRST_DEVIATION))) if is_box else None
        # Off policy, values that start as noise the size of the reward take long to unlearn.
        self.critic = head(width, 1, critic_width, 0.01 if spec.learns_q else critic_gain)
        self.critic_vector = VectorNetwork(None, spec.encoded["vector"]) if is_apart else None
        self.bonus_critic = head(width, 1, critic_width, 0.01) if spec.has_bonus_value else None
        if spec.values_start_at_zero and self.bonus_critic:
            _silence(self.critic)
            _silence(self.bonus_critic)
        self.bonus_actor = None
        if spec.learns_q and spec.has_bonus_value:
            self.bonus_actor = head(width, output_count(actions), actor[0], 0.01)
            self.bonus_weight = nn.Buffer(torch.zeros(()))
            _silence(self.actor)

    def forward(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """Logits [B, T, L], values [B, T, heads], and the core's last state [B, S] if there is one.

        Each of `spec.inputs` is [B, T, ...]; `state` is the core's from before the step. The core starts from it at
        each row's first step and wherever `restart` is true, and carries its own state otherwise. `NAME_id` may mark
        equal inputs, and in place of NAME there may be a `NAME_table` [U, ...] into which it points.
        """
        features, values, state = self._features_and_values(inputs)
        logits = self.actor(features)
        if self.bonus_actor:  # the Q values of the two rewards act as one
            logits = logits + self.bonus_weight * self.bonus_actor(features)
            values = values[..., :1] + self.bonus_weight * values[..., 1:]
        if self.log_std is not None:
            logits = torch.cat([logits, self.log_std.expand_as(logits)], dim=-1)
        return logits, values, state

    def q_by_head(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """[heads, B, T, A], for a policy that learns Q values."""
        features, values, _ = self._features_and_values(inputs)
        advantages = torch.stack([actor(features) for actor in (self.actor, self.bonus_actor) if actor is not None])
        return q_values(advantages, values.movedim(-1, 0)[..., None])

    def _features_and_values(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        parts = {name: self._encoded(name, inputs) for name in self.encoders}
        state = None
        if self.core and self.spec.core:
            x = torch.cat(list(parts.values()), dim=-1)
            outputs, state = run_core(self.core, x, inputs["state"], inputs.get("restart"), self.spec.core.length)
            parts = (parts if self.spec.core.skip_connection else {}) | {"core": outputs}
        if self.spec.history_width:
            parts["history"] = self.tape(inputs["history"]) if self.tape else inputs["history"]
        features = for_critics = torch.cat(list(parts.values()), dim=-1)
        if self.critic_vector:
            for_critics = torch.cat(list((parts | {"vector": self.critic_vector(inputs["vector"])}).values()), dim=-1)
        values = [critic(for_critics) for critic in (self.critic, self.bonus_critic) if critic is not None]
        return features, torch.cat(values, dim=-1), state

    def step(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """`forward` without the time axis."""
        logits, values, state = self({name: tensor[:, None] for name, tensor in inputs.items()})
        return logits[:, 0], values[:, 0], state

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """As on a runner: no gradient, no dropout, and BatchNorm's statistics stay as they are."""
        was_training = self.training
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.train(was_training)

    def precision_on(self, device: torch.device) -> str:
        if not any(map(_may_be_lowered, self.encoders.values())):
            # A grounder always runs on the CPU.
            return chosen_precision(self.spec.precision, torch.device("cpu")) if self.spec.is_grounded else "float32"
        return chosen_precision(self.spec.precision, device)

    def _encoded(self, name: str, inputs: Mapping[str, Tensor]) -> Tensor:
        encoder = self.encoders[name]
        if _may_be_lowered(encoder):
            device = next(encoder.parameters()).device
            if self.precision_on(device) == "bfloat16":
                with torch.autocast(device.type, torch.bfloat16):
                    return self._features_of(name, inputs).float()
        return self._features_of(name, inputs)

    def _features_of(self, name: str, inputs: Mapping[str, Tensor]) -> Tensor:
        encoder = self.encoders[name]
        ids = inputs.get(f"{name}_id")
        if ids is not None and f"{name}_table" in inputs:
            return encode_rows(encoder, inputs[f"{name}_table"], ids.flatten()).unflatten(0, ids.shape)
        flat_ids = ids.flatten() if ids is not None and encoder.is_rowwise else None
        features = on_distinct(functools.partial(encode, encoder), inputs[name].flatten(0, 1), flat_ids)
        return features.unflatten(0, inputs[name].shape[:2])


def chosen_precision(setting: str, device: torch.device) -> str:
    if setting != "auto":
        return setting
    return "bfloat16" if has_native_bfloat16(device) else "float32"


def _may_be_lowered(encoder: nn.Module) -> bool:
    """`precision.policy` is of the built-in image networks alone."""
    return isinstance(encoder, ImageNetwork) and not is_plug_in(encoder)
