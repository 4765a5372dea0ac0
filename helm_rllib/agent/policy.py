"""The trainable network: (image, goal, history or LSTM state) -> action logits and values."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.networks.distinct import on_distinct, on_rows, unique_ids
from helm_rllib.networks.images import image_network, initialised
from helm_rllib.networks.words import SentenceNetwork

EVALUATION_EPSILON = 1e-3
# By encoder: the hidden width of the actor and of the critic, and the gain of their last layers. With a gain near 1
# the first values are noise the size of a task's reward, and some seeds learn from it never to end an episode.
_P1_HEADS = (128, 2**0.5), (512, 2**0.5)
_HEADS = {
    "small_cnn": ((128, 0.01), (256, 0.01)),
    "helm_cnn": _P1_HEADS,
    "helm_small_cnn": _P1_HEADS,
    "resnet": ((256, 0.01), (256, 1.0)),
}


@dataclass(frozen=True)
class PolicySpec:
    height: int
    width: int
    actions: int
    encoder: str
    reads_goal: bool
    history_width: int = 0
    lstm_width: int = 0
    skips_lstm: bool = True  # the heads see the LSTM's inputs too
    gradient_steps: int = 0  # how far back the LSTM's gradient reaches; 0 for the whole row
    has_bonus_value: bool = False
    learns_q: bool = False  # the logits are the advantages of a duelling head


def _head(inputs: int, outputs: int, hidden: int, gain: float) -> nn.Sequential:
    first, last = initialised(nn.Linear(inputs, hidden)), initialised(nn.Linear(hidden, outputs), gain)
    return nn.Sequential(first, nn.LayerNorm(hidden, elementwise_affine=False), nn.ReLU(), last)


def q_values(advantages: Tensor, values: Tensor) -> Tensor:
    """[..., A], [..., 1] -> [..., A]."""
    return values + advantages - advantages.mean(dim=-1, keepdim=True)


def epsilon_greedy(advantages: Tensor, epsilons: Tensor) -> Tensor:
    """The log-probabilities of that policy. [B, A], and [B] or [1] -> [B, A]."""
    best = nn.functional.one_hot(advantages.argmax(dim=1), actions := advantages.shape[1])
    return torch.log((1 - epsilons[:, None]) * best + epsilons[:, None] / actions)


def input_ids(inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`image_id` and `goal_id` for inputs [N, ...]: equal rows get equal numbers."""
    return {f"{name}_id": unique_ids(inputs[name]) for name in ("image", "goal") if name in inputs}


class Policy(nn.Module):
    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        self.spec, self.value_heads, (actor, critic) = spec, 1 + spec.has_bonus_value, _HEADS[spec.encoder]
        self.image = image_network(spec.encoder, spec.height, spec.width)
        self.goal = SentenceNetwork() if spec.reads_goal else None
        width = self.image.features + SentenceNetwork.features * spec.reads_goal
        self.lstm = nn.LSTMCell(width, spec.lstm_width) if spec.lstm_width else None
        width = width * spec.skips_lstm + spec.history_width + spec.lstm_width
        self.actor = _head(width, spec.actions, *actor)
        # Off policy, values that start as noise the size of the reward take long to unlearn.
        self.critic = _head(width, 1, critic[0], 0.01 if spec.learns_q else critic[1])
        self.bonus_critic = _head(width, 1, critic[0], 0.01) if spec.has_bonus_value else None

    def forward(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """Logits [B, T, A], values [B, T, heads], and the LSTM's last state [B, 2H] if there is one.

        Every input is [B, T, ...]: `image`, and as the agent needs them `goal`, `history` and `state` (the LSTM's,
        from before the step). The LSTM starts from `state` at each row's first step and wherever `restart` is
        true, and carries its own state otherwise. `image_id` and `goal_id` may mark equal inputs. In place
        of `image` there may be a table `frames` [U, H, W, 3], into which `image_id` points.
        """
        parts = []
        for name, network in (("image", self.image), ("goal", self.goal)):
            if name == "image" and "frames" in inputs:
                rows = inputs["image_id"]
                parts.append(on_rows(self.image, inputs["frames"], rows.flatten()).unflatten(0, rows.shape))
            elif network is not None:
                ids = inputs[f"{name}_id"].flatten() if f"{name}_id" in inputs else None
                parts.append(on_distinct(network, inputs[name].flatten(0, 1), ids).unflatten(0, inputs[name].shape[:2]))
        state = None
        if self.lstm is not None:
            x = torch.cat(parts, dim=-1)
            outputs, state = _unroll(self.lstm, x, inputs["state"], inputs.get("restart"), self.spec.gradient_steps)
            parts = [*parts, outputs] if self.spec.skips_lstm else [outputs]
        features = torch.cat([*parts, inputs["history"]] if "history" in inputs else parts, dim=-1)
        values = [critic(features) for critic in (self.critic, self.bonus_critic) if critic is not None]
        return self.actor(features), torch.cat(values, dim=-1), state

    def step(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """`forward` without the time axis."""
        logits, values, state = self({name: tensor[:, None] for name, tensor in inputs.items()})
        return logits[:, 0], values[:, 0], state


def _unroll(cell: nn.LSTMCell, x: Tensor, stored: Tensor, restart: Tensor | None, reach: int) -> tuple[Tensor, Tensor]:
    """As calling `cell` at each step, but the inputs' part of the gates is one product, and so is its gradient."""
    state, outputs = stored[:, 0], []
    for t, gates in enumerate(nn.functional.linear(x, cell.weight_ih, cell.bias_ih + cell.bias_hh).unbind(1)):
        if reach and t % reach == 0:
            state = state.detach()
        if restart is not None:
            state = torch.where(restart[:, t, None], stored[:, t], state)
        hidden, memory = state.chunk(2, dim=1)
        write, keep, content, show = torch.addmm(gates, hidden, cell.weight_hh.T).chunk(4, dim=1)
        memory = keep.sigmoid() * memory + write.sigmoid() * content.tanh()
        hidden = show.sigmoid() * memory.tanh()
        state = torch.cat([hidden, memory], dim=1)
        outputs.append(hidden)
    return torch.stack(outputs, dim=1), state
