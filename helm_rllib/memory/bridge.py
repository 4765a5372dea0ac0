"""From image embeddings to a language model's input space, as a short list of steps."""

from collections.abc import Mapping

import torch
from torch import Tensor

# A deviation is at least this share of the root mean square over features. Without a floor, a feature that
# barely moved during calibration would dominate as soon as it does move.
_STD_FLOOR = 0.1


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


def fit_bridge(
    embeddings: Tensor, token_mean: Tensor, token_std: Tensor, generator: torch.Generator
) -> dict[str, Tensor]:
    """The tensors of `apply_bridge`, from embeddings [N, E] of a random policy's frames.

    P1 standardises over the live batch, which is undefined for one env and would mix the trials in a pool.
    """
    fitted = {"token_mean": token_mean, "token_std": token_std}
    fitted["embedding_mean"], fitted["embedding_std"] = fit_moments(embeddings)
    width = embeddings.shape[1]
    if width != len(token_mean):
        fitted["projection"] = torch.randn(width, len(token_mean), generator=generator) / width**0.5
        projected = standardise(embeddings, fitted["embedding_mean"], fitted["embedding_std"]) @ fitted["projection"]
        fitted["projected_mean"], fitted["projected_std"] = fit_moments(projected)
    return fitted


def apply_bridge(embeddings: Tensor, fitted: Mapping[str, Tensor]) -> Tensor:
    """[B, E] -> [B, D]. If E and D differ, a fixed projection and a second standardisation come between."""
    z = standardise(embeddings, fitted["embedding_mean"], fitted["embedding_std"])
    if "projection" in fitted:
        z = standardise(z @ fitted["projection"], fitted["projected_mean"], fitted["projected_std"])
    return rescale(z, fitted["token_mean"], fitted["token_std"])
