"""V-trace (Espeholt et al., 2018), with lambda = 1."""

import torch
from torch import Tensor


@torch.no_grad()
def vtrace(
    values: Tensor, rewards: Tensor, discounts: Tensor, ratios: Tensor, clip: float = 1.0, policy_clip: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Value targets and advantages, [T, ...] each, from values [T + 1, ...] and the rest [T, ...].

    Where the ratio pi / mu is 0 the target is the value itself, and nothing flows back from later steps. That is how
    the observation after a cut or a time limit becomes a bootstrap.
    """
    errors = ratios.clamp_max(clip) * (rewards + discounts * values[1:] - values[:-1])
    traces, corrections = discounts * ratios.clamp_max(1), torch.zeros_like(values)
    for t in reversed(range(len(errors))):
        corrections[t] = errors[t] + traces[t] * corrections[t + 1]
    targets = values + corrections
    return targets[:-1], ratios.clamp_max(policy_clip) * (rewards + discounts * targets[1:] - values[:-1])
