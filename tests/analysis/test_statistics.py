import numpy as np
import pytest
from scipy import stats

from helm_rllib.analysis import statistics
from tests.helpers import VECTORS


@pytest.mark.oracle
def test_the_statistics_are_those_of_rliable():
    expected = np.load(VECTORS / "stats.npz")
    x, y = list(expected["scores_x"].T), list(expected["scores_y"].T)
    for name, scores in (("x", x), ("y", y)):
        value, *interval = statistics.iqm(scores)
        assert value == pytest.approx(expected[f"iqm_{name}"])
        assert interval == pytest.approx(expected[f"iqm_ci_{name}"].ravel(), abs=0.01)
    value, *interval = statistics.probability_of_improvement(x, y)
    assert value == pytest.approx(expected["prob_improvement"])
    assert interval == pytest.approx(expected["prob_improvement_ci"].ravel(), abs=0.02)
    assert statistics.rank_sum(x, y).p_greater == pytest.approx(expected["ranksum_p_greater"])


@pytest.mark.parametrize("seed", range(8))
def test_small_samples_get_the_exact_test_and_the_trimmed_mean(seed):
    generator = np.random.default_rng(seed)
    a, b = (generator.normal(shift, size=generator.integers(2, 9)) for shift in (0, 1))
    assert statistics.rank_sum([a], [b]).p == pytest.approx(stats.mannwhitneyu(a, b, method="exact").pvalue)
    assert statistics.iqm([a]).value == pytest.approx(stats.trim_mean(a, 0.25))
    assert statistics.iqm([a]) == statistics.iqm([a[::-1]])


def test_ties_cannot_make_three_seeds_significant():
    assert statistics.rank_sum([np.ones(3)], [np.zeros(3)]).p == pytest.approx(0.1)
    assert statistics.rank_sum([np.ones(30)], [np.ones(30)]).p == 1
    assert statistics.probability_of_improvement([np.ones(3)], [np.ones(3)]) == (0.5, 0.5, 0.5)


def test_the_bootstrap_stays_within_each_task_and_one_seed_has_no_interval():
    assert statistics.iqm([np.zeros(4), np.ones(4)]) == (0.5, 0.5, 0.5)
    assert statistics.iqm([np.ones(1), np.array([0.0, 2.0])]) == (1, None, None)


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03], 3) == pytest.approx([0.06, 0.03, 0.06])
    assert statistics.holm([0.2, 0.01], 10) == pytest.approx([1, 0.1])
