"""`s_ld`, the control of `ld`: captions that depend on the frame, as often as the true ones, but mean nothing.

It follows appendix A.4 of the exploration paper.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import ShuffledLDSettings
from helm_rllib.envs.goals import word_codes
from helm_rllib.exploration.base import Arrays, EarlierRun, frame_encoder
from helm_rllib.exploration.ld import LD
from helm_rllib.exploration.transitions import Transitions, padded
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.networks.distinct import distinct_frames
from helm_rllib.networks.encoder import Encoder, with_head
from helm_rllib.seeding import Stream, derive_seed

_CHUNK = 256


def interval_bounds(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """K - 1 rising bounds that cut `values` [N] into parts with the given shares [K], as nearly as ties allow.

    A bound lies midway between two distinct values, so that rounding cannot move a frame across it.
    """
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.concatenate([[-np.inf], (distinct[1:] + distinct[:-1]) / 2, [np.inf]])
    below, wanted = np.concatenate([[0], counts.cumsum()]) / len(values), shares.cumsum()[:-1]
    upper = np.searchsorted(below, wanted).clip(1, len(below) - 1)
    return gaps[upper - (wanted - below[upper - 1] < below[upper] - wanted)]


class ShuffledCaptions(nn.Module):
    """A fixed random function of the frame, cut into an interval per caption."""

    def __init__(self, encoder: Encoder, captions: int, words: int) -> None:
        super().__init__()
        self.function = with_head(encoder, 1).requires_grad_(False)
        self.bounds = nn.Buffer(torch.zeros(captions - 1))
        self.captions = nn.Buffer(torch.zeros(captions, words, dtype=torch.int64))

    def fit(
        self, frames: Tensor, frame: np.ndarray, captions: np.ndarray, caption: np.ndarray, order: np.ndarray
    ) -> float:
        """From N visits, as rows of `frames` and of `captions`. Gives the total variation between the two marginals."""
        shares = np.bincount(caption, minlength=len(captions))[order] / len(caption)
        self.captions.copy_(torch.from_numpy(captions[order]))
        self.bounds.copy_(torch.from_numpy(interval_bounds(self._values(frames).double().numpy()[frame], shares)))
        shuffled = np.bincount(self(frames).numpy()[frame], minlength=len(captions)) / len(caption)
        return float(np.abs(shuffled - shares).sum() / 2)

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 [B, H, W, 3] -> rows of `captions`, [B]."""
        return torch.bucketize(self._values(frames), self.bounds)

    def relabel(self, steps: Transitions) -> Transitions:
        return replace(steps, captions=self.captions, caption=self(steps.frames)[steps.after])

    def _values(self, frames: Tensor) -> Tensor:
        self.function.eval()
        return torch.cat([self.function(chunk)[:, 0] for chunk in frames.split(_CHUNK)])


class ShuffledLD(LD):
    Settings = ShuffledLDSettings
    source_method = "ld"

    def take_from(self, earlier: EarlierRun, seed: int, announce: Callable[[str], object]) -> Arrays:
        images, texts = earlier.visits(self.settings.source_steps)
        distinct, caption = np.unique(texts, return_inverse=True)
        table = padded([word_codes(str(text)) for text in distinct])
        frames, frame = distinct_frames(images)
        with seeded_initialisation(derive_seed(seed, Stream.SHUFFLE)):
            shuffled = ShuffledCaptions(frame_encoder(self.settings, self.task), *table.shape)
            distance = shuffled.fit(frames, frame.numpy(), table, caption, torch.randperm(len(table)).numpy())
        announce(
            f"shuffled {len(table)} captions over {len(frames):,} distinct frames; their distribution differs from the "
            f"true one by {distance:.1%} in total variation"
        )
        return {f"shuffled.{name}": tensor.numpy() for name, tensor in shuffled.state_dict().items()}

    def adopt(self, arrays: Arrays) -> None:
        weights = {name.removeprefix("shuffled."): torch.tensor(array) for name, array in arrays.items()}
        self.shuffled = ShuffledCaptions(frame_encoder(self.settings, self.task), *weights["captions"].shape)
        self.shuffled.load_state_dict(weights)

    def relabelled(self, steps: Transitions) -> Transitions:
        return self.shuffled.relabel(steps)
