"""Statistics for a handful of runs, after Agarwal et al. (2021). Scores come as one array of seeds for each task."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

DRAWS = 10_000
LEVEL = 0.05
MIN_SEEDS = 3  # for a verdict
_MAX_ARRANGEMENTS = 200_000  # ten seeds against ten

Scores = Sequence[np.ndarray]


class Estimate(NamedTuple):
    """With a 95% interval, unless a task has a single seed: resampling that would claim certainty."""

    value: float
    low: float | None = None
    high: float | None = None


class RankSum(NamedTuple):
    p_greater: float
    p_less: float
    least_p: float  # the smallest two-sided p that samples of these sizes could give

    @property
    def p(self) -> float:
        return min(1.0, 2 * min(self.p_greater, self.p_less))


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis, without a quarter of the values, rounded down, at each end."""
    count = values.shape[-1]
    return np.sort(values, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def _percentiles(draws: np.ndarray) -> np.ndarray:
    return np.percentile(draws, [50 * LEVEL, 100 - 50 * LEVEL], axis=-1)


def iqm(scores: Scores) -> Estimate:
    """Of all tasks' scores together. The bootstrap resamples within each task."""
    value, generator = float(interquartile_mean(np.concatenate(scores))), np.random.default_rng(0)
    if min(map(len, scores)) < 2:
        return Estimate(value)
    draws = np.concatenate([generator.choice(np.sort(task), (DRAWS, len(task))) for task in scores], axis=1)
    return Estimate(value, *_percentiles(interquartile_mean(draws)).tolist())


def iqm_band(curves: np.ndarray) -> np.ndarray:
    """[seeds, T] -> the ends of each point's interval, [2, T]."""
    picks = np.random.default_rng(0).integers(len(curves), size=(DRAWS // 10, len(curves)))
    return _percentiles(interquartile_mean(curves.T[:, picks]))


def probability_of_improvement(x: Scores, y: Scores) -> Estimate:
    """That a run of x beats one of y on the same task, averaged over tasks. A tie counts half."""
    wins = [(np.sign(np.sort(a)[:, None] - np.sort(b)) + 1) / 2 for a, b in zip(x, y, strict=True)]
    value, generator = float(np.mean([task.mean() for task in wins])), np.random.default_rng(0)
    if min(min(task.shape) for task in wins) < 2:
        return Estimate(value)
    draws = np.zeros(DRAWS)
    for task in wins:
        of_x, of_y = (generator.multinomial(count, np.full(count, 1 / count), DRAWS) for count in task.shape)
        draws += (of_x @ task * of_y).sum(axis=1) / task.size / len(wins)
    return Estimate(value, *_percentiles(draws).tolist())


@functools.lru_cache(maxsize=16)
def _arrangements(total: int, chosen: int) -> np.ndarray:
    return np.array(list(itertools.combinations(range(total), chosen)))


def rank_sum(x: Scores, y: Scores) -> RankSum:
    """Wilcoxon's unpaired test on the pooled scores: exact for small samples, ties included.

    The normal approximation would call 1, 1, 1 against 0, 0, 0 significant, which chance gives one time in ten.
    """
    a, b = np.concatenate(x), np.concatenate(y)
    arrangements = math.comb(len(a) + len(b), len(a))
    least = min(1.0, 2 / arrangements)
    if len(a) > len(b):
        swapped = rank_sum(y, x)
        return RankSum(swapped.p_less, swapped.p_greater, least)
    if arrangements <= _MAX_ARRANGEMENTS:
        ranks = stats.rankdata(np.concatenate([a, b]))
        sums, seen = ranks[_arrangements(len(ranks), len(a))].sum(axis=1), ranks[: len(a)].sum()
        return RankSum(float((sums >= seen).mean()), float((sums <= seen).mean()), least)
    if np.ptp(np.concatenate([a, b])) == 0:
        return RankSum(1.0, 1.0, least)
    greater, less = (stats.mannwhitneyu(a, b, alternative=side, method="asymptotic") for side in ("greater", "less"))
    return RankSum(float(greater.pvalue), float(less.pvalue), least)


def holm(p_values: Sequence[float], family: int) -> list[float]:
    """Holm's correction for `family` tests. Those of them that are not given count as if their p were 1."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * (family - np.arange(len(order))))
    return [min(1.0, float(p)) for p in corrected]
