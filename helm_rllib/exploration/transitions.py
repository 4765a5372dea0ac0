"""Fresh steps, as a bonus reads them on the learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from helm_rllib.envs.goals import word_codes
from helm_rllib.networks.distinct import distinct_frames

_PER_STEP = ("before", "after", "actions", "caption", "place", "steps_left")


@dataclass(frozen=True)
class Piece:
    """T consecutive steps of one episode."""

    frames: np.ndarray  # [T + 1, ...]
    actions: np.ndarray  # [T, ...]
    age: int  # of its first frame
    records: np.ndarray | None  # the scorer's, [T, R]
    captions: Sequence[str] | None  # [T], of the frames that the steps reach


@dataclass(frozen=True)
class Transitions:
    """N steps that point into tables of distinct frames and captions. Step i leads to `frames[after[i]]`."""

    frames: Tensor  # [U, *task.frame.shape]
    before: Tensor  # [N], the frame that the action was taken in
    after: Tensor  # [N], the frame that it led to
    actions: Tensor  # [N, *task.actions.shape]; int64, or float32 for a box
    captions: Tensor  # word codes [C, W], padded with zeros; empty unless `Settings.reads` is "caption"
    caption: Tensor  # [N], that of `after`
    steps_left: Tensor  # [N], how many steps of the episode this batch holds from `before` on; at least 1
    sequence: Tensor  # the frames of all pieces of episodes, end to end
    place: Tensor  # [N], where `before` lies in `sequence`

    def __len__(self) -> int:
        return len(self.actions)

    def subset(self, steps: Tensor) -> "Transitions":
        return replace(self, **{name: getattr(self, name)[steps] for name in _PER_STEP})

    def ahead(self, steps: Tensor) -> Tensor:
        """The frames [N] that lie so many steps after `before`, from 1 to `steps_left`."""
        return self.sequence[self.place + steps]


def transitions_of(pieces: Sequence[Piece], device: torch.device) -> Transitions:
    frames, sequence = distinct_frames(np.concatenate([piece.frames for piece in pieces]))
    left = torch.cat([torch.arange(len(piece.actions), -1, -1) for piece in pieces])
    place = left.nonzero()[:, 0]
    texts = [text for piece in pieces for text in piece.captions or [""] * len(piece.actions)]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    actions = torch.from_numpy(np.concatenate([piece.actions for piece in pieces]))
    tensors = {
        "frames": frames,
        "before": sequence[place],
        "after": sequence[place + 1],
        "actions": actions.float() if actions.is_floating_point() else actions.long(),
        "captions": torch.from_numpy(padded([word_codes(text) for text in numbers])),
        "caption": torch.tensor([numbers[text] for text in texts]),
        "steps_left": left[place],
        "sequence": sequence,
        "place": place,
    }
    return Transitions(**{name: tensor.to(device) for name, tensor in tensors.items()})


def padded(codes: Sequence[Sequence[int]]) -> np.ndarray:
    """int64 [C, W], with at least one zero after each row's words."""
    table = np.zeros((len(codes), 1 + max(map(len, codes), default=0)), np.int64)
    for row, words in zip(table, codes, strict=True):
        row[: len(words)] = words
    return table


def in_parts(network: torch.nn.Module, steps: Transitions, size: int = 512) -> Tensor:
    """`network(steps)`, within bounded memory."""
    parts = torch.arange(len(steps), device=steps.after.device).split(size)
    return torch.cat([network(steps.subset(part)) for part in parts])
