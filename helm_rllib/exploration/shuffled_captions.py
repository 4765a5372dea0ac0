"""S-LD's control (P2, appendix A.4): captions that depend on the frame, as often as the true ones, but mean nothing."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.exploration.distillation import image_function
from helm_rllib.exploration.transitions import Transitions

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

    def __init__(self, encoder: str, height: int, width: int, captions: int, words: int) -> None:
        super().__init__()
        self.function = image_function(encoder, height, width, 1).requires_grad_(False)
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
        return torch.cat([self.function(chunk)[:, 0] for chunk in frames.split(_CHUNK)])
