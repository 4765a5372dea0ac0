import pytest
import torch
from safetensors.torch import save_file

from helm_rllib.frozen.weights import Weights, fingerprint, open_weights, seeded_initialisation


@pytest.mark.parametrize(("name", "save"), [("model.safetensors", save_file), ("pytorch_model.bin", torch.save)])
def test_opened_weights_are_those_that_were_saved(tmp_path, name, save):
    saved = {"visual.a": torch.arange(6.0).view(2, 3), "visual.b": torch.ones(2).half(), "c": torch.full((1,), 7.0)}
    save(saved, tmp_path / name)
    weights = open_weights([tmp_path / name])
    torch.testing.assert_close(dict(weights), saved)
    assert (set(weights.under("visual.")), set(weights.without_prefix("visual."))) == ({"a", "b"}, {"a", "b", "c"})
    assert weights.fingerprint() == pytest.approx(fingerprint(saved.values()))


def test_drawn_weights_are_those_of_one_pass_in_whatever_order_they_are_read():
    draws = {"a": lambda: torch.randn(3), "b": lambda: torch.randn(40, 50), "c": lambda: torch.randn(17)}
    with seeded_initialisation():
        expected = {name: draw() for name, draw in draws.items()}
    with seeded_initialisation():
        weights = Weights.drawn(draws)
    state = torch.get_rng_state()
    assert all(torch.equal(weights[name], expected[name]) for name in "cabba")
    assert torch.equal(torch.get_rng_state(), state)
    assert weights.fingerprint() == pytest.approx(fingerprint(expected.values()))
