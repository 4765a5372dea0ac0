"""Ranking the shared words for an image, and scoring that against its caption (P1, tables 3 to 5)."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.memory.alignment import MAPPINGS, fit_mapping
from helm_rllib.memory.bridge import METHODS, apply_bridge, fit_bridge, vocabulary_attention
from helm_rllib.memory.word_pairs import WordPairs

ENCODER_SPACE = "encoder_space"
_BETAS = (1, 10, 100, 1000, 10_000)
_CHUNK = 64


def cosines(queries: Tensor, keys: Tensor) -> Tensor:
    """[B, D], [N, D] -> [B, N]."""
    return torch.nn.functional.normalize(queries) @ torch.nn.functional.normalize(keys).T


def ranking_scores(scores: Tensor, relevant: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """The reciprocal rank of the first relevant word, and the NDCG with gains of 0 or 1. [B, N] -> [B], [B]."""
    ranks = scores.argsort(dim=1, descending=True, stable=True).argsort(dim=1) + 1
    reciprocal, ndcg = [], []
    for row, words in zip(ranks, relevant, strict=True):
        found, best = row[list(words)].double(), torch.arange(1, len(words) + 1).double()
        reciprocal.append(1 / found.min())
        ndcg.append((found + 1).log2().reciprocal().sum() / (best + 1).log2().reciprocal().sum())
    return torch.stack(reciprocal), torch.stack(ndcg)


class Ranker:
    """Each method's input to the language model, as training makes it, with the statistics of `reference` [N, E]."""

    def __init__(self, pairs: WordPairs, tokens: TokenTable, reference: Tensor, seed: int) -> None:
        self._pairs, self._tokens, self._reference = pairs, tokens, reference
        self._moments, self._generator = tokens.moments(), torch.Generator().manual_seed(seed)

    def inputs(self, images: Tensor, method: str, mapping: str | None = None) -> Tensor:
        weights = fit_mapping(MAPPINGS[mapping], self._pairs.encoded, self._pairs.tokens) if mapping else None
        fitted = fit_bridge(METHODS[method], self._reference, *self._moments, self._generator, weights)
        return apply_bridge(images, fitted)

    def nearest(self, images: Tensor, count: int) -> dict[str, list[list[str]]]:
        """The nearest words to each image, before the map and after it."""
        spaces = {
            ENCODER_SPACE: cosines(images, self._pairs.encoded),
            "procrustes": cosines(self.inputs(images, "shelm", "procrustes"), self._pairs.tokens),
        }
        count = min(count, len(self._pairs.words))
        return {
            name: [[self._pairs.words[index] for index in row] for row in scores.topk(count).indices.tolist()]
            for name, scores in spaces.items()
        }

    def table(self, images: Tensor, relevant: Sequence[Sequence[int]]) -> dict[str, dict[str, dict[str, float]]]:
        """By method: MRR, NDCG, and each image's NDCG over its NDCG in the encoder's own space."""
        scored = {name: ranking_scores(scores, relevant) for name, scores in self._scores(images)}
        return {
            name: {
                metric: {"mean": float(values.mean()), "std": float(values.std())}
                for metric, values in {
                    "mrr": mrr,
                    "ndcg": ndcg,
                    "relative_ndcg": ndcg / scored[ENCODER_SPACE][1],
                }.items()
            }
            for name, (mrr, ndcg) in scored.items()
        }

    def _scores(self, images: Tensor) -> Iterator[tuple[str, Tensor]]:
        words = self._pairs.tokens
        yield ENCODER_SPACE, cosines(images, self._pairs.encoded)
        mapped = {mapping: self.inputs(images, "shelm", mapping) for mapping in MAPPINGS}
        for mapping, inputs in mapped.items():
            yield mapping, cosines(inputs, words)
        for beta in _BETAS:
            chunks = mapped["procrustes"].split(_CHUNK)
            attended = torch.cat([vocabulary_attention(chunk, self._tokens, beta, cosine=True) for chunk in chunks])
            yield f"procrustes + attention, beta {beta}", cosines(attended, words)
        for method in ("helm_v2", "rand_ortho"):
            yield method, cosines(self.inputs(images, method), words)
        yield "random_ranking", torch.rand(len(images), len(words), generator=self._generator)
