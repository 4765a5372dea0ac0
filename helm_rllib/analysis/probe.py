"""Can a memory tell two observations apart? P1's figure 1 and table 1, before any training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helm_rllib.agent.calibration import fit_alignment
from helm_rllib.config.memory import AlignedMemorySettings, FrozenMemorySettings
from helm_rllib.config.schema import Experiment
from helm_rllib.errors import UserError
from helm_rllib.frozen.devices import choose_device, native_precision
from helm_rllib.frozen.images import grey_pixels
from helm_rllib.frozen.loading import load_image_encoder, load_token_table
from helm_rllib.frozen.sources import locate
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.memory.bridge import METHODS, apply_bridge, attention_weights, fit_bridge, similarities
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.serving.locating import locate_models
from helm_rllib.serving.protocol import PIXELS

CURVE = (1, 3, 10, 30, 100, 300, 500, 1000, 3000, 5000, 10_000, 30_000, 100_000)
SEARCHED = (100, 500, 1000, 5000)  # in P1's appendix E
TABLE = (1, 10, *SEARCHED)
COLLAPSED = 0.99  # P1's table 1 gives this cosine for the methods that fail on its Memory task
_DRAWS_AT_ONCE = 16


def hellinger(p: Tensor, q: Tensor) -> Tensor:
    """Between rows of probabilities: 0 if they are equal, 1 if they are disjoint. [B, V] -> [B]."""
    return torch.as_tensor((p.sqrt() - q.sqrt()).norm(dim=-1) / 2**0.5)


def _mean_and_std(values: Tensor) -> dict[str, float]:
    return {"mean": float(values.mean()), "std": float(values.std(correction=0))}


@dataclass(frozen=True)
class _Inputs:
    pair: Tensor  # [2, E]
    reference: Tensor  # [N, E], for the statistics


@dataclass(frozen=True)
class _Attended:
    cosines: dict[float, Tensor]  # by inverse temperature, [draws]
    distances: dict[float, Tensor]
    same_nearest_token: Tensor


class _Prober:
    def __init__(self, tokens: TokenTable, cosine: bool, seeds: Sequence[int]) -> None:
        self._tokens, self._cosine, self._seeds = tokens, cosine, seeds
        self._moments = tokens.moments()

    def bridged(self, method: str, inputs: _Inputs, alignment: Tensor | None = None) -> Tensor:
        """[draws, 2, D] before any vocabulary attention, with the random map of each seed."""
        draws = []
        for seed in self._seeds:
            generator = torch.Generator().manual_seed(derive_seed(seed, Stream.BRIDGE))
            fitted = fit_bridge(METHODS[method], inputs.reference, *self._moments, generator, alignment)
            draws.append(apply_bridge(inputs.pair, fitted))
            if alignment is not None or "projection" not in fitted:  # nothing is random
                break
        return torch.stack(draws)

    def attended(self, queries: Tensor, table: Sequence[float], curve: Sequence[float] = ()) -> _Attended:
        cosines, distances, same = defaultdict(list), defaultdict(list), []
        for chunk in queries.split(_DRAWS_AT_ONCE):
            scores = similarities(chunk.flatten(0, 1), self._tokens, self._cosine)
            same.append(torch.eq(*scores.argmax(dim=1).view(-1, 2).T))
            for beta in sorted({*table, *curve}):
                weights = attention_weights(scores, beta)
                distances[beta].append(hellinger(weights[0::2], weights[1::2]))
                if beta in table:
                    cosines[beta].append(_cosines(self._tokens.mix(weights).unflatten(0, (-1, 2))))
        joined = [{beta: torch.cat(parts) for beta, parts in each.items()} for each in (cosines, distances)]
        return _Attended(joined[0], joined[1], torch.cat(same))


def _cosines(pairs: Tensor) -> Tensor:
    return torch.cosine_similarity(pairs[:, 0].double(), pairs[:, 1].double(), dim=-1)


def probe(experiment: Experiment, pair: np.ndarray, reference: np.ndarray, draws: int) -> dict[str, Any]:
    """The two frames [2, H, W, 3] under each method, with the experiment's models and `reference`'s statistics."""
    memory = experiment.memory
    if not isinstance(memory, FrozenMemorySettings):
        raise UserError(f"memory.method {memory.method} has no language model; add --set memory.method=helm_v2")
    models = locate_models(experiment, {})
    assert models.language_model and models.memory_encoder
    spec, frames = models.memory_encoder, torch.from_numpy(np.concatenate([pair, reference]))
    tokens = load_token_table(locate(memory.language_model, models.language_model.revision, "language"))
    seeds = range(experiment.seed, experiment.seed + draws)
    prober = _Prober(tokens, getattr(memory, "similarity", "cosine") == "cosine", seeds)
    own_beta = getattr(memory, "inverse_temperature", None)
    rows = []

    def add(method: str, beta: float | None, cosines: Tensor) -> None:
        findings = {"cosine": _mean_and_std(cosines), "collapsed_draws": float((cosines >= COLLAPSED).double().mean())}
        rows.append({"method": method, "inverse_temperature": beta, **findings})

    def add_plain_and_attending(plain: str, attending: str | None, queries: Tensor) -> None:
        add(plain, None, _cosines(queries))
        if attending:
            beta = own_beta if attending == memory.method and own_beta else SEARCHED[0]
            add(attending, beta, prober.attended(queries, [beta]).cosines[beta])

    pixels = _Inputs(*grey_pixels(frames).split([2, len(reference)]))
    own = [own_beta] if memory.method == "helm" and own_beta else []
    hopfield = prober.attended(prober.bridged("helm", pixels), [*TABLE, *own], CURVE)
    for beta, cosines in hopfield.cosines.items():
        add("helm", beta, cosines)
    add_plain_and_attending("helm_cs", "helm_shift", prober.bridged("helm_cs", pixels))

    if spec != PIXELS:
        device = choose_device(experiment.resources.device)
        precision = native_precision(device, is_language_model=False) if spec.is_auto else spec.precision
        encoder = load_image_encoder(locate(spec.name, spec.revision), spec.image_size, precision, device)
        distinct, place = frames.unique(dim=0, return_inverse=True)
        embedded = _Inputs(*encoder(distinct).cpu()[place].split([2, len(reference)]))
        add_plain_and_attending("helm_v2", "helm_clip", prober.bridged("helm_v2", embedded))
        add_plain_and_attending("rand_ortho", None, prober.bridged("rand_ortho", embedded))
        if isinstance(memory, AlignedMemorySettings):
            backend = in_process_backend(experiment.resources.device, experiment.resources.pool)
            models = backend.settled(replace(models, bonus_encoder=None, policy_encoder=None))
            alignment = fit_alignment(memory, models, backend.describe(models, 0), backend)
            add_plain_and_attending(
                "shelm", "shelm" if own_beta else None, prober.bridged("shelm", embedded, alignment)
            )

    return {
        "models": {"language_model": memory.language_model, "image_encoder": None if spec == PIXELS else spec.name},
        "draws": draws,
        "pixels_that_differ": float((pair[0] != pair[1]).any(axis=-1).mean()),
        "cosines": rows,
        "hellinger": [{"inverse_temperature": b, **_mean_and_std(d)} for b, d in hopfield.distances.items()],
        "same_nearest_token": float(hopfield.same_nearest_token.float().mean()),
        "collapsed_at": [beta for beta in SEARCHED if hopfield.cosines[beta].median() >= COLLAPSED],
    }
