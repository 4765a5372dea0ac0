"""The trainable network: (image, goal, history or LSTM state) -> action logits and a value."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

_MIN_SIDE = 20  # what the two convolutions need
_MAX_SIDE = 256  # beyond it the linear layer would grow past 15M weights
_GOAL_WIDTH = 64
_WORD_BUCKETS = 1021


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


@dataclass(frozen=True)
class _Sizes:
    channels: tuple[int, int]
    features: int
    actor: int
    critic: int
    like_p1: bool  # no LayerNorm and Xavier's initialisation in the CNN, and the same gain in all of the heads


_ENCODERS = {
    "small_cnn": _Sizes((32, 64), 256, actor=128, critic=256, like_p1=False),
    "helm_cnn": _Sizes((64, 128), 1024, actor=128, critic=512, like_p1=True),
    "helm_small_cnn": _Sizes((16, 32), 256, actor=128, critic=512, like_p1=True),
}


def _initialised(layer: nn.Linear | nn.Conv2d, gain: float = 2**0.5, xavier: bool = False) -> nn.Module:
    (nn.init.xavier_uniform_ if xavier else nn.init.orthogonal_)(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


class ImageNetwork(nn.Module):
    def __init__(self, height: int, width: int, sizes: _Sizes) -> None:
        super().__init__()
        self._enlarge = math.ceil(_MIN_SIDE / min(height, width))
        sides = [side * self._enlarge for side in (height, width)]
        self._shrink = [math.ceil(side / _MAX_SIDE) for side in sides]
        cells = math.prod(
            ((side // by - 8) // 4 + 1 - 4) // 2 + 1 for side, by in zip(sides, self._shrink, strict=True)
        )
        self.conv1 = _initialised(nn.Conv2d(3, sizes.channels[0], 8, stride=4), xavier=sizes.like_p1)
        self.conv2 = _initialised(nn.Conv2d(*sizes.channels, 4, stride=2), xavier=sizes.like_p1)
        self.linear = _initialised(nn.Linear(cells * sizes.channels[1], sizes.features), xavier=sizes.like_p1)
        self.norm = nn.Identity() if sizes.like_p1 else nn.LayerNorm(sizes.features)

    def forward(self, images: Tensor) -> Tensor:
        """uint8 [B, H, W, 3] -> [B, D]."""
        x = images.permute(0, 3, 1, 2).float().div_(255)
        if self._enlarge > 1:
            x = nn.functional.interpolate(x, scale_factor=self._enlarge)
        if max(self._shrink) > 1:
            x = nn.functional.avg_pool2d(x, self._shrink)
        x = self.conv2(self.conv1(x).relu()).relu()
        return torch.relu(self.norm(self.linear(x.flatten(1))))


class GoalNetwork(nn.Module):
    """An LSTM over hashed words. A word sums two table rows, so two words rarely share an embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(2 * _WORD_BUCKETS, 32)
        self.lstm = nn.LSTM(32, _GOAL_WIDTH, batch_first=True)

    def forward(self, codes: Tensor) -> Tensor:
        """Word codes [B, W], padded with zeros -> [B, D]."""
        lengths = (codes > 0).sum(dim=1).clamp_min(1)
        codes = codes[:, : int(lengths.max())].long()
        words = self.words(codes % _WORD_BUCKETS) + self.words(_WORD_BUCKETS + codes // _WORD_BUCKETS % _WORD_BUCKETS)
        outputs: Tensor = self.lstm(words)[0]
        return outputs[torch.arange(len(codes)), lengths - 1]


def _head(inputs: int, hidden: int, outputs: int, gain: float) -> nn.Sequential:
    first, last = _initialised(nn.Linear(inputs, hidden)), _initialised(nn.Linear(hidden, outputs), gain)
    return nn.Sequential(first, nn.LayerNorm(hidden, elementwise_affine=False), nn.ReLU(), last)


def input_ids(inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`image_id` and `goal_id` for inputs [N, ...]: equal rows get equal numbers."""
    ids: dict[bytes, int] = {}
    return {
        f"{name}_id": np.array([ids.setdefault(row.tobytes(), len(ids)) for row in inputs[name]])
        for name in ("image", "goal")
        if name in inputs
    }


def on_distinct(network: Callable[[Tensor], Tensor], inputs: Tensor, ids: Tensor | None) -> Tensor:
    """`network(inputs)` with the same gradient, computed once for all rows that share an id. [N, ...] -> [N, D]."""
    if ids is None:
        return network(inputs)
    distinct, place = ids.unique(return_inverse=True)
    rows = place.new_empty(len(distinct)).scatter_(0, place, torch.arange(len(ids), device=ids.device))
    return network(inputs.index_select(0, rows)).index_select(0, place)


class Policy(nn.Module):
    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        sizes = _ENCODERS[spec.encoder]
        self.image = ImageNetwork(spec.height, spec.width, sizes)
        self.goal = GoalNetwork() if spec.reads_goal else None
        width = sizes.features + (_GOAL_WIDTH if spec.reads_goal else 0)
        self.lstm = nn.LSTMCell(width, spec.lstm_width) if spec.lstm_width else None
        self._skips_lstm = spec.skips_lstm
        width = width * spec.skips_lstm + spec.history_width + spec.lstm_width
        self.actor = _head(width, sizes.actor, spec.actions, gain=2**0.5 if sizes.like_p1 else 0.01)
        self.critic = _head(width, sizes.critic, 1, gain=2**0.5 if sizes.like_p1 else 1.0)

    def forward(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """Logits [B, T, A], values [B, T], and the LSTM's last state [B, 2H] if there is one.

        Every input is [B, T, ...]: `image`, and as the agent needs them `goal`, `history` and `state` (the LSTM's,
        from before the step). The LSTM starts from `state` at each row's first step and wherever `restart` is
        true, and carries its own state otherwise. `image_id` and `goal_id` may mark equal inputs.
        """
        parts = []
        for name, network in (("image", self.image), ("goal", self.goal)):
            if network is not None:
                ids = inputs[f"{name}_id"].flatten() if f"{name}_id" in inputs else None
                parts.append(on_distinct(network, inputs[name].flatten(0, 1), ids).unflatten(0, inputs[name].shape[:2]))
        state = None
        if self.lstm is not None:
            outputs, state = _unroll(self.lstm, torch.cat(parts, dim=-1), inputs["state"], inputs.get("restart"))
            parts = [*parts, outputs] if self._skips_lstm else [outputs]
        features = torch.cat([*parts, inputs["history"]] if "history" in inputs else parts, dim=-1)
        return self.actor(features), self.critic(features).squeeze(-1), state

    def step(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """`forward` without the time axis."""
        logits, values, state = self({name: tensor[:, None] for name, tensor in inputs.items()})
        return logits[:, 0], values[:, 0], state


def _unroll(cell: nn.LSTMCell, x: Tensor, stored: Tensor, restart: Tensor | None) -> tuple[Tensor, Tensor]:
    state, outputs = stored[:, 0], []
    for t, x_t in enumerate(x.unbind(1)):
        if restart is not None:
            state = torch.where(restart[:, t, None], stored[:, t], state)
        hidden, memory = cell(x_t, state.chunk(2, dim=1))
        state = torch.cat([hidden, memory], dim=1)
        outputs.append(hidden)
    return torch.stack(outputs, dim=1), state
