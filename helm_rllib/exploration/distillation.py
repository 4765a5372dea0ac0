"""Lifelong novelty: the error of a network that learns to predict a fixed target (P2, table 1).

Each module maps N transitions to the errors [N] of the states that they reach. That is the bonus, and its mean is
the loss.
"""

import torch
from torch import Tensor, nn

from helm_rllib.exploration.transitions import Transitions
from helm_rllib.networks.distinct import on_rows
from helm_rllib.networks.images import image_network, initialised
from helm_rllib.networks.moments import RunningMoments
from helm_rllib.networks.words import SentenceNetwork, WordEmbedding

_RANDOM_FEATURES = 128
_WHITENED_LIMIT = 5.0
WORD_CLASSES = 4093  # what LD predicts is a word's hash modulo this; class 0 ends the caption
_DECODER_WIDTH = 128


def with_head(encoder: nn.Module, features: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        encoder, initialised(nn.Linear(features, 256)), nn.ReLU(), initialised(nn.Linear(256, outputs))
    )


def image_function(encoder: str, height: int, width: int, outputs: int) -> nn.Sequential:
    network = image_network(encoder, height, width)
    return with_head(network, network.features, outputs)


def lifelong_factor(standardised_errors: Tensor) -> Tensor:
    """What multiplies the episodic bonus in NGU's full form."""
    return (1 + standardised_errors).clamp(1, 5)


class _RandomDistillation(nn.Module):
    def __init__(self, predictor: nn.Module, target: nn.Module) -> None:
        super().__init__()
        self.predictor, self.target = predictor, target.requires_grad_(False)

    def errors(self, inputs: Tensor) -> Tensor:
        return torch.square(self.predictor(inputs) - self.target(inputs)).mean(dim=1)


class VisualDistillation(_RandomDistillation):
    """RND (Burda et al., 2018) on frames that are whitened per pixel."""

    def __init__(self, encoder: str, height: int, width: int) -> None:
        super().__init__(*(image_function(encoder, height, width, _RANDOM_FEATURES) for _ in range(2)))
        self.pixels = RunningMoments((height, width, 3))

    def forward(self, steps: Transitions) -> Tensor:
        def errors(frames: Tensor) -> Tensor:
            return self.errors(self.pixels.standardise(frames.float()).clamp_(-_WHITENED_LIMIT, _WHITENED_LIMIT))

        return on_rows(errors, steps.frames, steps.after)


class CaptionDistillation(_RandomDistillation):
    def __init__(self) -> None:
        super().__init__(*(with_head(SentenceNetwork(), SentenceNetwork.features, _RANDOM_FEATURES) for _ in range(2)))

    def forward(self, steps: Transitions) -> Tensor:
        return on_rows(self.errors, steps.captions, steps.caption)


def word_classes(codes: Tensor) -> Tensor:
    return torch.where(codes > 0, 1 + codes % WORD_CLASSES, 0)


class Captioner(nn.Module):
    """LD: the negative log-likelihood of the caption, its end included, given the frame."""

    def __init__(self, encoder: str, height: int, width: int) -> None:
        super().__init__()
        self.image = image_network(encoder, height, width)
        self.words = WordEmbedding(32)
        self.decoder = nn.LSTM(32 + self.image.features, _DECODER_WIDTH, batch_first=True)
        self.output = nn.Linear(_DECODER_WIDTH, 1 + WORD_CLASSES)

    def forward(self, steps: Transitions) -> Tensor:
        pairs, place = torch.stack([steps.after, steps.caption], dim=1).unique(dim=0, return_inverse=True)
        codes = steps.captions[pairs[:, 1]]
        lengths = (codes > 0).sum(dim=1, keepdim=True) + 1
        codes = codes[:, : int(lengths.max())]
        seen = on_rows(self.image, steps.frames, pairs[:, 0])[:, None].expand(-1, codes.shape[1], -1)
        earlier = self.words(nn.functional.pad(codes[:, :-1], (1, 0)))
        hidden = self.decoder(torch.cat([earlier, seen], dim=-1))[0]
        real = torch.arange(codes.shape[1], device=codes.device) < lengths
        losses = nn.functional.cross_entropy(self.output(hidden[real]), word_classes(codes[real]), reduction="none")
        return hidden.new_zeros(codes.shape).masked_scatter(real, losses).sum(dim=1)[place]
