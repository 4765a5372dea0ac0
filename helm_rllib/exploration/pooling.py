"""A statistic that several learners must agree on, and that no sum gives."""

from collections.abc import Callable

import torch
from torch import Tensor

from helm_rllib.exploration.base import Total


def pooled(statistic: Callable[[Tensor], Tensor], values: Tensor, total: Total) -> float:
    """Of the values above 0, or 0 if there is none. Each learner's statistic counts by its number of them."""
    values = values[values > 0]
    own = float(statistic(values)) if len(values) else 0.0
    weighted, count = total(torch.tensor([own * len(values), len(values)], dtype=torch.float64))
    return float(weighted / count) if count else 0.0
