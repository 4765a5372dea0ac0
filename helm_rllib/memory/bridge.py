"""From image embeddings, or grey pixels, to a language model's input space.

Every method is a choice among the same steps: standardise, map, rescale, vocabulary attention.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from helm_rllib.frozen.tokens import TokenTable

# A deviation is at least this share of the root mean square over features. Without a floor, a feature that
# barely moved during calibration would dominate as soon as it does move.
_STD_FLOOR = 0.1


@dataclass(frozen=True)
class BridgeRecipe:
    standardises: bool  # before the map, and then rescales to the token statistics after it
    map: Literal["gaussian", "same width", "orthogonal", "aligned"]


# Whether a method reads pixels, and whether it ends in vocabulary attention, follows from its settings.
METHODS = {
    "helm": BridgeRecipe(False, "gaussian"),
    "helm_cs": BridgeRecipe(True, "gaussian"),
    "helm_shift": BridgeRecipe(True, "gaussian"),
    "helm_v2": BridgeRecipe(True, "same width"),
    "helm_clip": BridgeRecipe(True, "same width"),
    "shelm": BridgeRecipe(True, "aligned"),
    "rand_ortho": BridgeRecipe(True, "orthogonal"),
}


def fit_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and floored deviation of each feature. [N, D] -> [D], [D]."""
    std, mean = torch.std_mean(x.double(), dim=0)
    typical = std.square().mean().sqrt()
    if typical <= 1e-6 * mean.abs().max():  # all rows are the same, up to rounding
        return mean.float(), torch.ones_like(std).float()
    return mean.float(), std.clamp_min(_STD_FLOOR * typical).float()


def standardise(x: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """[B, D] -> [B, D]."""
    return (x - mean) / std


def rescale(z: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Give standardised features the token statistics (HELMv2, Eq. 3). [B, D] -> [B, D]."""
    return z * std + mean


def random_orthogonal(rows: int, columns: int, generator: torch.Generator) -> Tensor:
    """A draw from the Haar distribution. Its rows are orthonormal, or its columns if they are fewer."""
    return torch.nn.init.orthogonal_(torch.empty(rows, columns), generator=generator)


def similarities(queries: Tensor, tokens: TokenTable, cosine: bool) -> Tensor:
    """[B, D] -> [B, V]. P1's Eq. 1 has dot products, and its code has cosines."""
    scores = tokens.scores(queries)
    return scores.div_(queries.norm(dim=1, keepdim=True) * tokens.norms + 1e-8) if cosine else scores


def attention_weights(scores: Tensor, inverse_temperature: float) -> Tensor:
    """The softmax, with weights under 1e-20 as zero: a processor multiplies subnormal numbers 100 times slower."""
    scaled = (scores - scores.amax(dim=1, keepdim=True)).mul_(inverse_temperature)
    return torch.threshold_(scaled, -46.0, -torch.inf).softmax(dim=1)


def vocabulary_attention(queries: Tensor, tokens: TokenTable, inverse_temperature: float, cosine: bool) -> Tensor:
    """A point in the convex hull of the token embeddings (P1, Eq. 1). [B, D] -> [B, D]."""
    return tokens.mix(attention_weights(similarities(queries, tokens, cosine), inverse_temperature))


def fit_bridge(
    steps: BridgeRecipe,
    embeddings: Tensor,
    token_mean: Tensor,
    token_std: Tensor,
    generator: torch.Generator,
    alignment: Tensor | None = None,
) -> dict[str, Tensor]:
    """The tensors of `apply_bridge`, from embeddings [N, E] of a random policy's frames.

    P1 standardises over the live batch, which is undefined for one env and would mix the trials in a pool.
    """
    fitted, (inputs, outputs) = {}, (embeddings.shape[1], len(token_mean))
    if steps.standardises:
        fitted = {"token_mean": token_mean, "token_std": token_std}
        fitted["embedding_mean"], fitted["embedding_std"] = fit_moments(embeddings)
    if steps.map == "aligned":
        assert alignment is not None
        fitted["projection"] = alignment
    elif steps.map == "orthogonal":
        fitted["projection"] = random_orthogonal(inputs, outputs, generator)
    elif steps.map == "gaussian" or inputs != outputs:
        # Eq. 1 has the variance n/m. After standardising, 1/n keeps the variance at 1, as Eq. 2 intends.
        variance = 1 / inputs if steps.standardises else inputs / outputs
        fitted["projection"] = torch.randn(inputs, outputs, generator=generator) * variance**0.5
    if steps.map == "same width" and inputs != outputs:
        projected = standardise(embeddings, fitted["embedding_mean"], fitted["embedding_std"]) @ fitted["projection"]
        fitted["projected_mean"], fitted["projected_std"] = fit_moments(projected)
    return fitted


def attention_settings(inverse_temperature: float | None, similarity: str) -> dict[str, Tensor]:
    """What makes `apply_bridge` end in vocabulary attention."""
    if inverse_temperature is None:
        return {}
    return {"inverse_temperature": torch.tensor(inverse_temperature), "cosine": torch.tensor(similarity == "cosine")}


def apply_bridge(x: Tensor, fitted: Mapping[str, Tensor], tokens: TokenTable | None = None) -> Tensor:
    """[B, E] -> [B, D], through the steps whose tensors `fitted` holds. Only vocabulary attention needs `tokens`."""
    if "embedding_mean" in fitted:
        x = standardise(x, fitted["embedding_mean"], fitted["embedding_std"])
    if "projection" in fitted:
        x = x @ fitted["projection"]
    if "projected_mean" in fitted:
        x = standardise(x, fitted["projected_mean"], fitted["projected_std"])
    if "token_mean" in fitted:
        x = rescale(x, fitted["token_mean"], fitted["token_std"])
    if "inverse_temperature" in fitted:
        assert tokens is not None
        x = vocabulary_attention(x, tokens, float(fitted["inverse_temperature"]), bool(fitted["cosine"]))
    return x
