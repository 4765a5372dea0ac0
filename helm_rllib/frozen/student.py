"""A small CNN that is fitted to an image encoder's embeddings of one task's frames, and then frozen in its place."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.cores import sharing_cores
from helm_rllib.frozen.devices import full_float32, sent_to
from helm_rllib.frozen.weights import fingerprint, seeded_initialisation

COMPONENTS = 64
_SIDES = (16, 128)  # the least and the most that the network reads
_EPOCHS, _LEAST_UPDATES, _BATCH = 30, 300, 50
_TOP_RATE = 4e-3
_LEAST_DEVIATION = 1e-4  # of a component, against the first's; less is rounding


def resized_sides(sides: Sequence[int]) -> tuple[int, ...]:
    scale = min(1, _SIDES[1] / max(sides))
    return tuple(max(_SIDES[0], round(side * scale)) for side in sides)


def resized(frames: Tensor) -> Tensor:
    """uint8 [B, H, W, 3], with both sides within `_SIDES`. Doing it twice changes nothing."""
    shape = resized_sides(frames.shape[1:3])
    if shape == frames.shape[1:3]:
        return frames
    planes = nn.functional.interpolate(frames.permute(0, 3, 1, 2).float(), shape, mode="bilinear", antialias=True)
    return planes.round().byte().permute(0, 2, 3, 1)


def convolution_block(inputs: int, outputs: int, side: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding=(side - stride + 1) // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]


class Student(nn.Module):
    """Its embedding is the teacher's first principal components, so distances keep the teacher's units."""

    def __init__(self, width: int, teacher_width: int) -> None:
        super().__init__()
        self.width = width
        sizes = (3, 32, 4, 4), (32, 64, 3, 2), (64, 96, 3, 2), (96, 128, 3, 1)
        blocks = [layer for size in sizes for layer in convolution_block(*size)]
        self.layers = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(512, width))
        self.scale = nn.Buffer(torch.ones(()))
        self.teacher_fingerprint = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.centre = nn.Buffer(torch.zeros(teacher_width))
        self.basis = nn.Buffer(torch.zeros(width, teacher_width))

    @staticmethod
    def of(weights: Mapping[str, np.ndarray], device: torch.device) -> "Student":
        with seeded_initialisation():
            student = Student(*weights["basis"].shape)
        student.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return student.to(device).eval().requires_grad_(False)

    @property
    def fingerprint(self) -> float:
        return fingerprint(self.parameters())

    def standard_components(self, frames: Tensor) -> Tensor:
        """uint8 [B, H, W, 3] -> [B, width], in units of `scale`."""
        components: Tensor = self.layers(resized(frames).permute(0, 3, 1, 2).float() / 127.5 - 1)
        return components

    @torch.inference_mode()
    def forward(self, frames: Tensor) -> Tensor:
        """uint8 [B, H, W, 3] -> float32 [B, width]."""
        with full_float32(self.scale.device):
            return self.standard_components(sent_to(frames, self.scale.device)) * self.scale


def fit_student(frames: Tensor, embeddings: Tensor, progress: Callable[[range], Iterable[int]] = iter) -> Student:
    """From distinct frames, uint8 [N, H, W, 3], and the teacher's embeddings [N, E]. It repeats exactly."""
    centre = embeddings.mean(dim=0)
    _, deviations, directions = torch.linalg.svd(embeddings - centre, full_matrices=False)
    basis = directions[deviations > _LEAST_DEVIATION * deviations[0]][: min(COMPONENTS, len(frames) - 1)]
    targets = (embeddings - centre) @ basis.T
    scale = targets.std()
    updates = max(_LEAST_UPDATES, math.ceil(_EPOCHS * len(frames) / _BATCH))
    with seeded_initialisation(), torch.enable_grad():
        student = Student(*basis.shape)
        optimiser = torch.optim.AdamW(student.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _TOP_RATE, total_steps=updates)
        for _ in progress(range(updates)):
            batch = torch.randint(len(frames), (_BATCH,))  # always full, or BatchNorm's deviations would be biased
            with sharing_cores():
                optimiser.zero_grad()
                nn.functional.mse_loss(student.standard_components(frames[batch]), targets[batch] / scale).backward()
                optimiser.step()
            schedule.step()
    student.scale.copy_(scale)
    student.centre.copy_(centre)
    student.basis.copy_(basis)
    return student.eval().requires_grad_(False)


@dataclass(frozen=True)
class Agreement:
    frames: int
    rank_correlation: float  # of the distances between all pairs of frames
    explained_variance: float  # of all the teacher's features; 1 is all, and it can fall below 0

    @staticmethod
    def of(student: Student, frames: Tensor, embeddings: Tensor) -> "Agreement | None":
        """On distinct frames, and the teacher's embeddings of them. None if their distances cannot be ranked."""
        from scipy.stats import spearmanr  # slow to import, and a server never needs it

        guesses = torch.cat([student(part) for part in frames.split(_BATCH)])
        distances = torch.pdist(embeddings), torch.pdist(guesses)
        if len(distances[0].unique()) < 2:
            return None
        correlation = float(np.nan_to_num(spearmanr(*distances).statistic))
        error = (guesses @ student.basis + student.centre - embeddings).square().sum()
        explained = 1 - float(error / (embeddings - embeddings.mean(dim=0)).square().sum())
        return Agreement(len(frames), round(correlation, 4), round(explained, 4))
