"""`vis_rnd` and `lang_rnd`: the error of a network that learns to predict a random one (Burda et al., 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import CaptionRNDSettings, VisualRNDSettings, WithNetworks
from helm_rllib.exploration.base import Bonus, Total, Trained, frame_encoder
from helm_rllib.exploration.normalisers import Normaliser, WithinBatches
from helm_rllib.exploration.transitions import Transitions, in_parts
from helm_rllib.networks.distinct import on_rows
from helm_rllib.networks.encoder import Encoder, with_head
from helm_rllib.networks.images import ImageNetwork
from helm_rllib.networks.moments import RunningMoments, sums_of
from helm_rllib.networks.words import SentenceNetwork
from helm_rllib.specs import TaskSpec

RANDOM_FEATURES = 128
_WHITENED_LIMIT = 5.0


class _Distillation(nn.Module):
    """It maps N transitions to the errors [N] of the states that they reach. Their mean is its loss."""

    def __init__(self, new_encoder: Callable[[], Encoder]) -> None:
        super().__init__()
        self.predictor = with_head(new_encoder(), RANDOM_FEATURES)
        self.target = with_head(new_encoder(), RANDOM_FEATURES).requires_grad_(False)

    def errors(self, inputs: Tensor) -> Tensor:
        self.target.eval()  # a user's encoder may have dropout
        return torch.square(self.predictor(inputs) - self.target(inputs)).mean(dim=1)


class VisualDistillation(_Distillation):
    """On frames that are whitened per pixel."""

    def __init__(self, settings: WithNetworks, task: TaskSpec) -> None:
        super().__init__(lambda: frame_encoder(settings, task))
        self.pixels = RunningMoments(task.frame.shape)

    def forward(self, steps: Transitions) -> Tensor:
        return self.errors_of(steps.frames, steps.after)

    def errors_of(self, frames: Tensor, rows: Tensor) -> Tensor:
        if self.predictor[0].is_rowwise:
            return on_rows(lambda x: self.errors(self._whitened(x)), frames, rows)
        return self.errors(self._whitened(frames[rows]))

    def observe(self, steps: Transitions, total: Total) -> None:
        """Add the frames that the steps reach to the pixels' statistics."""
        visits = steps.after.bincount(minlength=len(steps.frames))
        parts = zip(steps.frames.split(64), visits.split(64), strict=True)
        self.pixels.add(total(torch.stack([sums_of(*part) for part in parts]).sum(dim=0)))

    def _whitened(self, frames: Tensor) -> Tensor:
        x = self.pixels.standardise(frames.float()).clamp_(-_WHITENED_LIMIT, _WHITENED_LIMIT)
        if frames.is_floating_point() or isinstance(self.predictor[0], ImageNetwork):
            return x
        return ((x / _WHITENED_LIMIT + 1) * 127.5).round().byte()  # a user's encoder is promised uint8


class CaptionDistillation(_Distillation):
    def __init__(self) -> None:
        super().__init__(SentenceNetwork)

    def forward(self, steps: Transitions) -> Tensor:
        return on_rows(self.errors, steps.captions, steps.caption)


class ErrorBonus(Bonus):
    """The bonus is the loss of the network `lifelong` on a step that it has not yet learned from."""

    lifelong: nn.Module

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        assert steps is not None
        errors = in_parts(self.lifelong, steps)
        return errors, torch.ones_like(errors, dtype=torch.bool)

    def trained(self) -> dict[str, Trained]:
        return {"lifelong": Trained(self.lifelong, {"lr": self.settings.learning_rate})}

    def normaliser(self) -> Normaliser:
        return WithinBatches()


class VisualRND(ErrorBonus):
    Settings = VisualRNDSettings
    lifelong: VisualDistillation

    def __init__(self, settings: VisualRNDSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.lifelong = VisualDistillation(settings, task)

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        if steps and total:
            self.lifelong.observe(steps, total)
        return super().score(steps, records, total)


class CaptionRND(ErrorBonus):
    Settings = CaptionRNDSettings

    def __init__(self, settings: CaptionRNDSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.lifelong = CaptionDistillation()
