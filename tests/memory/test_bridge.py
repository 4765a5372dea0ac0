"""Each method by hand. Two tokens, (2, 0) and (0, 1), have the means 1 and 0.5 and the deviations 2R and R."""

import math

import pytest
import torch
from torch.testing import assert_close

from helm_rllib.config.memory import FrozenMemorySettings
from helm_rllib.config.variants import VARIANTS
from helm_rllib.frozen.images import grey_pixels
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.memory.bridge import METHODS, apply_bridge, attention_settings, fit_bridge, fit_moments

R = 0.5**0.5
TOKENS = TokenTable([(torch.tensor([[2.0, 0.0], [0.0, 1.0]]), None)])
FRAMES = [[1.0, 10.0], [3.0, 14.0], [5.0, 18.0]]  # means 3 and 14, deviations 2 and 4
SWAP = torch.tensor([[0.0, 1.0], [1.0, 0.0]])
# Standardised, these two give (3, 4) and (3, 4) reversed once they are rescaled to the tokens.
Z = [(3 - 1) / (2 * R), (4 - 0.5) / R]
TO_3_4, SWAPPED_TO_3_4 = [3 + 2 * Z[0], 14 + 4 * Z[1]], [3 + 2 * Z[1], 14 + 4 * Z[0]]
# (3, 4) has the cosines 0.6 and 0.8, so this gives the tokens the weights 1/4 and 3/4.
BETA, ATTENDED = 5 * math.log(3), [0.5, 0.75]


def fitted(method, frames=FRAMES, tokens=TOKENS, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return fit_bridge(METHODS[method], torch.as_tensor(frames), *tokens.moments(), generator, alignment=SWAP)


def through(method, x, beta=None, similarity="cosine", **replaced):
    tensors = fitted(method) | attention_settings(beta, similarity)
    assert replaced.keys() <= tensors.keys()
    return apply_bridge(torch.tensor([x]), tensors | replaced, TOKENS)[0].tolist()


def test_every_frozen_method_has_steps():
    assert set(METHODS) == {
        name for name, kind in VARIANTS["memory"][1].items() if issubclass(kind, FrozenMemorySettings)
    }


def test_grey_pixels():
    assert grey_pixels(torch.tensor([[[[255, 0, 0], [51, 51, 51]]]], dtype=torch.uint8))[0].tolist() == pytest.approx(
        [1 / 3, 0.2]
    )


def test_helm():
    assert through("helm", [4.0, 3.0], BETA, projection=SWAP) == pytest.approx(ATTENDED)
    # The dot products are 6 and 4, so the weights are 3/4 and 1/4.
    assert through("helm", [4.0, 3.0], math.log(3) / 2, "dot", projection=SWAP) == pytest.approx([1.5, 0.25])
    assert through("helm", [0.0, 0.0], BETA) == pytest.approx([1, 0.5])  # a black frame gives the mean token
    assert through("helm", [4.0, 3.0], 1e9, projection=SWAP) == [0, 1]


def test_helm_cs():
    # Standardised (2, -1), mapped to (-1, 2).
    assert through("helm_cs", [7.0, 10.0], projection=SWAP) == pytest.approx([1 - 2 * R, 0.5 + 2 * R])


def test_helm_shift():
    assert through("helm_shift", SWAPPED_TO_3_4, BETA, projection=SWAP) == pytest.approx(ATTENDED, rel=1e-5)


def test_helm_v2():
    assert through("helm_v2", [7.0, 10.0]) == pytest.approx([1 + 4 * R, 0.5 - R])


def test_helm_clip():
    assert through("helm_clip", TO_3_4, BETA) == pytest.approx(ATTENDED, rel=1e-5)


def test_shelm_without_and_with_vocabulary_attention():
    assert through("shelm", SWAPPED_TO_3_4) == pytest.approx([3, 4])
    assert through("shelm", SWAPPED_TO_3_4, BETA) == pytest.approx(ATTENDED, rel=1e-5)


def test_rand_ortho():
    turn = torch.tensor([[0.6, 0.8], [-0.8, 0.6]])  # takes the standardised (2, -1) to (2, 1)
    assert through("rand_ortho", [7.0, 10.0], projection=turn) == pytest.approx([1 + 4 * R, 0.5 + R])
    draws = torch.stack([fitted("rand_ortho", seed=seed)["projection"] for seed in range(200)])
    assert_close(draws @ draws.mT, torch.eye(2).expand(200, 2, 2))
    assert draws.mean(dim=0).abs().max() < 0.15  # a bare QR decomposition favours one sign


@pytest.mark.parametrize(("method", "variance"), [("helm", 400 / 50), ("helm_cs", 1 / 400), ("helm_shift", 1 / 400)])
def test_the_random_maps_have_their_equations_variance(method, variance):
    noise = torch.randn(9, 450, generator=torch.Generator().manual_seed(0))
    projection = fitted(method, noise[:, :400], TokenTable([(noise[:, 400:], None)]))["projection"]
    assert projection.shape == (400, 50)
    assert float(projection.var()) == pytest.approx(variance, rel=0.05)


def test_other_widths_still_get_the_token_statistics():
    generator = torch.Generator().manual_seed(0)
    embeddings, mean, std = (
        5 + 3 * torch.randn(200, 6, generator=generator),
        torch.arange(10.0),
        torch.linspace(1, 2, 10),
    )
    x = apply_bridge(embeddings, fit_bridge(METHODS["helm_v2"], embeddings, mean, std, generator))
    assert_close((x.mean(0), x.std(0)), (mean, std), atol=1e-4, rtol=1e-4)


def test_a_still_feature_gets_the_floor_and_still_frames_get_one():
    _, std = fit_moments(torch.tensor([[0.0, 7.0], [2.0, 7.0]]))
    assert std.tolist() == pytest.approx([2**0.5, 0.1])
    assert fit_moments(torch.full((5, 2), 0.3))[1].tolist() == [1, 1]
