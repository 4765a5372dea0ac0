"""What the bonuses that read `info["position"]` share."""

from collections.abc import Sequence

import numpy as np

from helm_rllib.errors import UserError


def bin_of(position: np.ndarray, bin_size: float) -> np.ndarray:
    return np.floor(position / bin_size).astype(np.int64)


class OneSize:
    """It passes positions on, as long as all that it has seen have as many numbers."""

    def __init__(self) -> None:
        self._sizes: set[int] = set()

    def __call__(self, positions: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        self._sizes.update(map(len, positions))
        if len(self._sizes) > 1:
            sizes = " and ".join(map(str, sorted(self._sizes)))
            raise UserError(f'info["position"] has had {sizes} numbers; it must have as many at every step')
        return positions
