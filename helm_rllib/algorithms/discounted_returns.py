"""The discounted return so far, by whose deviation P1's code divides the rewards."""

from collections.abc import Sequence

import numpy as np


class DiscountedReturns:
    """R <- gamma R + r along each episode, carried across the cuts between batches."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._open: dict[str, float] = {}

    def __call__(self, pieces: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
        """One batch's (episode id, rewards [T]) -> all their steps' returns."""
        before, self._open, returns = self._open, {}, []
        for episode, rewards in pieces:
            total = self._open.get(episode, before.get(episode, 0.0))
            for reward in rewards.tolist():
                returns.append(total := self._gamma * total + reward)
            self._open[episode] = total
        return np.array(returns)
