import pytest
import torch
from torch.testing import assert_close

from helm_rllib.memory.bridge import apply_bridge, fit_bridge, fit_moments


def test_equation_3_by_hand():
    embeddings = torch.tensor([[1.0, 10.0], [3.0, 14.0], [5.0, 18.0]])  # means 3 and 14, deviations 2 and 4
    fitted = fit_bridge(embeddings, torch.tensor([0.5, -1.0]), torch.tensor([2.0, 0.1]), torch.Generator())
    assert_close(apply_bridge(torch.tensor([[7.0, 10.0]]), fitted), torch.tensor([[4.5, -1.1]]))


def test_other_widths_still_get_the_token_statistics():
    generator = torch.Generator().manual_seed(0)
    embeddings, mean, std = (
        5 + 3 * torch.randn(200, 6, generator=generator),
        torch.arange(10.0),
        torch.linspace(1, 2, 10),
    )
    x = apply_bridge(embeddings, fit_bridge(embeddings, mean, std, generator))
    assert_close((x.mean(0), x.std(0)), (mean, std), atol=1e-4, rtol=1e-4)


def test_a_still_feature_gets_the_floor_and_still_frames_get_one():
    _, std = fit_moments(torch.tensor([[0.0, 7.0], [2.0, 7.0]]))
    assert std.tolist() == pytest.approx([2**0.5, 0.1])
    assert fit_moments(torch.full((5, 2), 0.3))[1].tolist() == [1, 1]
