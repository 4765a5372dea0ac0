"""`ld`, language distillation: how badly a network that learns to caption frames predicts the true caption."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import LDSettings, ShuffledLDSettings
from helm_rllib.errors import UserError
from helm_rllib.exploration.base import frame_encoder
from helm_rllib.exploration.rnd import ErrorBonus
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.networks.encoder import Encoder, encode_rows
from helm_rllib.networks.words import WordEmbedding
from helm_rllib.specs import TaskSpec

WORD_CLASSES = 4093  # what LD predicts is a word's hash modulo this; class 0 ends the caption
MAX_CAPTION_WORDS = 256  # each word of each step has a logit for every class
_DECODER_WIDTH = 128


def word_classes(codes: Tensor) -> Tensor:
    return torch.where(codes > 0, 1 + codes % WORD_CLASSES, 0)


class Captioner(nn.Module):
    """The negative log-likelihood of each caption, its end included, given the frame."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.image = encoder
        self.words = WordEmbedding(32)
        self.decoder = nn.LSTM(32 + self.image.features, _DECODER_WIDTH, batch_first=True)
        self.output = nn.Linear(_DECODER_WIDTH, 1 + WORD_CLASSES)

    def forward(self, steps: Transitions) -> Tensor:
        if (words := steps.captions.shape[1] - 1) > MAX_CAPTION_WORDS:
            raise UserError(f"a caption has {words:,} words, and the limit of ld is {MAX_CAPTION_WORDS}; shorten it")
        pairs, place = torch.stack([steps.after, steps.caption], dim=1).unique(dim=0, return_inverse=True)
        codes = steps.captions[pairs[:, 1]]
        lengths = (codes > 0).sum(dim=1, keepdim=True) + 1
        codes = codes[:, : int(lengths.max())]
        seen = encode_rows(self.image, steps.frames, pairs[:, 0])[:, None].expand(-1, codes.shape[1], -1)
        earlier = self.words(nn.functional.pad(codes[:, :-1], (1, 0)))
        hidden = self.decoder(torch.cat([earlier, seen], dim=-1))[0]
        real = torch.arange(codes.shape[1], device=codes.device) < lengths
        losses = nn.functional.cross_entropy(self.output(hidden[real]), word_classes(codes[real]), reduction="none")
        return hidden.new_zeros(codes.shape).masked_scatter(real, losses).sum(dim=1)[place]


class LD(ErrorBonus):
    Settings: ClassVar[Any] = LDSettings

    def __init__(self, settings: LDSettings | ShuffledLDSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.lifelong = Captioner(frame_encoder(settings, task))
