"""What the frozen language model attends to in an episode, and the tokens that lie nearest to its inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.errors import UserError
from helm_rllib.frozen.loading import load_vocabulary
from helm_rllib.frozen.sources import RANDOM_PREFIX, locate
from helm_rllib.frozen.vocabulary import token_texts
from helm_rllib.memory.bridge import similarities
from helm_rllib.memory.history import History, advance
from helm_rllib.serving.protocol import ModelSpec

_TOKENS, _CHUNK = 6, 64


class Recall(NamedTuple):
    attention: list[np.ndarray]  # per step t, [layers, ages]: the share of step t - age, as a mean over the heads
    tokens: list[list[tuple[str, float]]]  # per step, with their cosines
    unnamed: str | None  # why the tokens have only numbers


@torch.no_grad()
def recall_of(run: TrainedRun, frames: Sequence[np.ndarray]) -> Recall | None:
    """None without a frozen memory."""
    models, store = run.spec.models, run.backend.store
    if not (models.language_model and models.memory_encoder):
        return None
    statistics = {name: torch.tensor(array) for name, array in run.spec.statistics.items()}
    model, table = store.language_model(models.language_model), store.tokens(models.language_model)
    history = History(model, statistics, 1, models.length, table if "inverse_temperature" in statistics else None)
    embeddings = torch.from_numpy(store.encoder(models.memory_encoder).embed_all(frames))
    names, unnamed = _token_names(models.language_model)
    tokens = []
    for chunk in embeddings.split(_CHUNK):
        nearest = similarities(history.bridge(chunk), table, cosine=True).topk(min(_TOKENS, len(table)))
        for numbers, cosines in zip(nearest.indices.tolist(), nearest.values.tolist(), strict=True):
            tokens.append([(names.get(n, f"#{n}"), cosine) for n, cosine in zip(numbers, cosines, strict=True)])
    return Recall([_attention(history, x, t) for t, x in enumerate(embeddings)], tokens, unnamed)


def _attention(history: History, embedding: Tensor, step: int) -> np.ndarray:
    cache = history.cache
    cache.attention = []
    advance([history], [embedding[None]], [torch.tensor([step])])
    places = (step - np.arange(min(step + 1, cache.length))) % cache.length
    return torch.cat(cache.attention).cpu().numpy()[:, places]


def _token_names(spec: ModelSpec) -> tuple[dict[int, str], str | None]:
    if spec.name.startswith(RANDOM_PREFIX):
        return {}, "its weights are random"
    try:
        vocabulary = load_vocabulary(locate(spec.name, spec.revision, "vocabulary")) or {}
    except UserError:
        return {}, "the model's vocabulary could not be read"
    return {number: text.replace(" ", "␣") for number, text in token_texts(vocabulary).items()}, None
