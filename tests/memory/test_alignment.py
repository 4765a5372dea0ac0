import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helm_rllib.errors import UserError
from helm_rllib.frozen.sources import locate
from helm_rllib.memory.alignment import least_squares, procrustes, ridge, robust_procrustes
from helm_rllib.memory.bridge import random_orthogonal
from helm_rllib.memory.word_pairs import shared_words
from tests.helpers import VECTORS
from tests.tiny_models import WORDS


@pytest.mark.oracle
def test_procrustes_matches_scipy():
    data = {key: torch.from_numpy(value) for key, value in np.load(VECTORS / "procrustes.npz").items()}
    assert_close(procrustes(data["F"], data["E"]), data["W"], atol=1e-8, rtol=0)


def test_least_squares_and_ridge_by_hand():
    sources, targets = torch.tensor([[1.0], [2.0]]).double(), torch.tensor([[3.0], [6.0]]).double()
    assert float(least_squares(sources, targets)) == pytest.approx(15 / 5)
    assert float(ridge(sources, targets)) == pytest.approx(15 / (5 + 1))
    assert least_squares(sources.repeat(1, 2), targets).flatten().tolist() == pytest.approx([1.5, 1.5])


def test_robust_procrustes_resists_wrong_pairs():
    generator = torch.Generator().manual_seed(0)
    sources, truth = torch.randn(100, 5, generator=generator), random_orthogonal(5, 8, generator)
    targets = sources @ truth
    targets[:15] = 4 * torch.randn(15, 8, generator=generator)
    plain, robust = (float((fit(sources, targets) - truth).norm()) for fit in (procrustes, robust_procrustes))
    assert robust < 0.01 * plain


def test_shared_words_have_the_language_models_ids(models):
    clip = locate(models.clip)
    assert shared_words(clip, locate(models.gpt2)) == {word: 10 + number for number, word in enumerate(WORDS)}
    assert list(shared_words(clip, locate(models.trxl))) == WORDS
    assert len(shared_words(clip, locate("random:transfo-xl-wt103"))) == 5285
    with pytest.raises(UserError, match="which name its tokens"):
        shared_words(clip, locate(models.llama))
