"""How well each map carries words into the language model's space (P1, table 2)."""

from collections import defaultdict
from statistics import fmean

import torch
from torch import Tensor

from helm_rllib.memory.alignment import MAPPINGS, Mapping, standardised_like
from helm_rllib.memory.bridge import random_orthogonal
from helm_rllib.memory.word_pairs import WordPairs

FOLDS = 5
_CHUNK = 2048


def accuracy(predicted: Tensor, targets: Tensor) -> float:
    """The share of rows whose nearest target by cosine is their own. [N, D] each."""
    directions = torch.nn.functional.normalize(targets.float())
    nearest = torch.cat([(chunk @ directions.T).argmax(dim=1) for chunk in predicted.float().split(_CHUNK)])
    return float((nearest == torch.arange(len(targets))).double().mean())


def cross_validate(pairs: WordPairs, seed: int) -> dict[str, dict[str, float]]:
    """Train and test accuracy by map, as means over the folds. A word competes with those of its own part only."""
    generator = torch.Generator().manual_seed(seed)
    control: Mapping = lambda f, e: random_orthogonal(f.shape[1], e.shape[1], generator).to(f)  # noqa: E731
    folds = torch.randperm(len(pairs.words), generator=generator) % FOLDS
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for fold in range(FOLDS):
        parts = {"train": folds != fold, "test": folds == fold}
        sources, targets = (standardised_like(x, x[parts["train"]]) for x in (pairs.encoded, pairs.tokens))
        for name, mapping in {**MAPPINGS, "random_orthogonal": control}.items():
            predicted = sources.float() @ mapping(sources[parts["train"]], targets[parts["train"]]).float()
            for part, rows in parts.items():
                scores[name][part].append(accuracy(predicted[rows], targets[rows]))
    return {name: {part: fmean(values) for part, values in parts.items()} for name, parts in scores.items()}
