"""The policy's distribution over actions of each kind. Logits are [..., L], and actions [..., *spec.shape]."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.specs import ActionSpec

# Of a Box, whose bounds are -1 and 1. Andrychowicz et al. (2021) found 0.5 best on most of their tasks.
FIRST_DEVIATION = 0.5
_NEVER = -1e9


def output_count(spec: ActionSpec) -> int:
    """A logit for each choice of each part, or a mean for each part of a Box."""
    return spec.shape[0] if spec.kind == "box" else sum(spec.choices)


class Choices:
    """An independent choice for each part of the action."""

    def __init__(self, spec: ActionSpec, logits: Tensor) -> None:
        self._spec = spec
        most = max(spec.choices)
        if min(spec.choices) < most:
            parts = logits.split(list(spec.choices), dim=-1)
            logits = torch.cat([nn.functional.pad(x, (0, most - x.shape[-1]), value=_NEVER) for x in parts], dim=-1)
        self._log_probabilities = logits.unflatten(-1, (-1, most)).log_softmax(dim=-1)  # [..., parts, most]

    def sample(self) -> Tensor:
        table = self._log_probabilities
        return torch.multinomial(table.exp().flatten(0, -2), 1).reshape(*table.shape[:-2], *self._spec.shape)

    def logp(self, actions: Tensor) -> Tensor:
        table = self._log_probabilities
        return table.gather(-1, actions.long().reshape(*table.shape[:-1], 1)).sum(dim=(-2, -1))

    def entropy(self) -> Tensor:
        return -(self._log_probabilities.exp() * self._log_probabilities).sum(dim=(-2, -1))

    def uniform_logp(self) -> Tensor:
        """The mean log-probability of all actions. Unlike the entropy, its pull does not fade as an action dies out."""
        parts = zip(self._log_probabilities.unbind(-2), self._spec.choices, strict=True)
        return torch.stack([part[..., :count].mean(dim=-1) for part, count in parts]).sum(dim=0)


class Gaussian:
    """Its logits are the means, and then the logarithms of the deviations. The env gets a clipped sample."""

    def __init__(self, logits: Tensor) -> None:
        self.mean, self.log_std = logits.chunk(2, dim=-1)

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def logp(self, actions: Tensor) -> Tensor:
        z = (actions - self.mean) / self.log_std.exp()
        return -(z.square() / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(dim=-1)

    def entropy(self) -> Tensor:
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(dim=-1)

    def uniform_logp(self) -> Tensor:
        """The mean log-density of the actions from -1 to 1."""
        squares = (self.mean.square() + 1 / 3) / (2 * self.log_std).exp()
        return -(squares / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(dim=-1)


@dataclass(frozen=True)
class Distributions:
    """It has the form in which RLlib's PPO loss asks for a distribution's class."""

    spec: ActionSpec

    def from_logits(self, logits: Tensor) -> Choices | Gaussian:
        return Gaussian(logits) if self.spec.kind == "box" else Choices(self.spec, logits)


def choose_action(spec: ActionSpec, logits: Tensor, generator: np.random.Generator, greedy: bool) -> np.ndarray:
    """From the logits [L] of one env: the likeliest action, or a sample. Choices go by the Gumbel-max rule."""
    x = logits.numpy()
    if spec.kind == "box":
        mean, log_std = np.split(x, 2)
        return mean if greedy else (mean + np.exp(log_std) * generator.normal(size=len(mean))).astype(np.float32)
    parts = np.split(x + (0 if greedy else generator.gumbel(size=len(x))), np.cumsum(spec.choices)[:-1])
    return np.array([part.argmax() for part in parts]).reshape(spec.shape)
