"""A module's state as plain arrays, and back."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.errors import UserError


def copied(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def load_into(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Strictly: RLlib's own loading skips a renamed layer without a word."""
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(
            f"the run's config.yaml does not fit the checkpoint; undo its edits, or those of its plug-ins ({cause})"
        ) from None
