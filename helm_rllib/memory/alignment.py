"""Linear maps from a text encoder's space to a language model's (P1, appendix B).

Each takes rows F [N, E] and their targets [N, D], both with standardised columns, and gives W [E, D].
"""

from collections.abc import Callable

import torch
from torch import Tensor

_ROBUST_ROUNDS = 5


def least_squares(sources: Tensor, targets: Tensor) -> Tensor:
    """Eq. 4. A LayerNorm leaves F short of full rank, so this is the solution of least norm."""
    inverse: Tensor = torch.linalg.pinv(sources.T @ sources, rtol=1e-10, hermitian=True)
    return inverse @ (sources.T @ targets)


def ridge(sources: Tensor, targets: Tensor, penalty: float = 1.0) -> Tensor:
    """Eq. 5."""
    gram = sources.T @ sources
    return torch.as_tensor(torch.linalg.solve(gram + penalty * torch.eye(len(gram)).to(gram), sources.T @ targets))


def procrustes(sources: Tensor, targets: Tensor) -> Tensor:
    """Eq. 6. W has orthonormal rows, or columns if they are fewer."""
    left, _, right = torch.linalg.svd(sources.T @ targets, full_matrices=False)
    return torch.as_tensor(left @ right)


def robust_procrustes(sources: Tensor, targets: Tensor) -> Tensor:
    """Lower the sum of unsquared errors, by weighting each row with the inverse of its error so far."""
    weights = procrustes(sources, targets)
    for _ in range(_ROBUST_ROUNDS):
        errors = (sources @ weights - targets).norm(dim=1, keepdim=True)
        weights = procrustes(sources / (errors + 1e-3), targets)
    return weights


Mapping = Callable[[Tensor, Tensor], Tensor]
MAPPINGS: dict[str, Mapping] = {
    "least_squares": least_squares,
    "ridge": ridge,
    "procrustes": procrustes,
    "robust_procrustes": robust_procrustes,
}


def standardised_like(x: Tensor, reference: Tensor) -> Tensor:
    """float64 [N, D], with the column statistics of `reference`."""
    std, mean = torch.std_mean(reference.double(), dim=0)
    return (x.double() - mean) / torch.where(std > 0, std, 1.0)


def fit_mapping(mapping: Mapping, sources: Tensor, targets: Tensor) -> Tensor:
    """float32 W from rows that are not standardised yet."""
    return mapping(standardised_like(sources, sources), standardised_like(targets, targets)).float()
