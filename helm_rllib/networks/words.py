"""Trainable networks over hashed words, which need no vocabulary."""

import torch
from torch import Tensor, nn

from helm_rllib.envs.goals import MAX_WORDS
from helm_rllib.networks.encoder import Encoder
from helm_rllib.specs import Entry

_BUCKETS = 1021


class WordEmbedding(nn.Embedding):
    """A word sums two table rows, so two words rarely share an embedding."""

    def __init__(self, width: int) -> None:
        super().__init__(2 * _BUCKETS, width)

    def forward(self, codes: Tensor) -> Tensor:
        codes = codes.long()
        return super().forward(codes % _BUCKETS) + super().forward(_BUCKETS + codes // _BUCKETS % _BUCKETS)


class SentenceNetwork(Encoder):
    features = 64
    is_rowwise = True

    def __init__(self) -> None:
        super().__init__(None, Entry("words", (MAX_WORDS,)))
        self.words = WordEmbedding(32)
        self.lstm = nn.LSTM(32, self.features, batch_first=True)

    def forward(self, codes: Tensor) -> Tensor:
        """Word codes [B, W], padded with zeros -> the LSTM's output at the last word, [B, D]."""
        lengths = (codes > 0).sum(dim=1).clamp_min(1)
        outputs: Tensor = self.lstm(self.words(codes[:, : int(lengths.max())]))[0]
        return outputs[torch.arange(len(codes)), lengths - 1]
