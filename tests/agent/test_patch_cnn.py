import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helm_rllib.agent import policy as policies
from helm_rllib.agent.policy import Policy, PolicySpec
from helm_rllib.envs.task import Task
from helm_rllib.memory.components import fit_components
from helm_rllib.networks.patch_cnn import PatchCNN
from helm_rllib.specs import Entry


def frames_of(shape, count=70):
    return np.random.default_rng(0).integers(100, 200, (count, *shape), dtype=np.uint8)


def test_whitening_by_hand():
    frames = np.full((4, 24, 24, 1), 100, np.uint8)
    frames[:, ::8, ::8, 0] = np.array([0, 200, 0, 200])[:, None, None]
    frames[:, ::8, 1::8, 0] = np.array([90, 90, 110, 110])[:, None, None]
    fitted = PatchCNN(None, Entry("image", (24, 24, 1))).fit(frames)
    assert (fitted["centre"] == 100).all()
    # The variances are 10,000, 100 and 0. A tenth of their mean is 15.8, so the least ridge, 16, applies.
    assert_close(fitted["whitening"], np.diag(np.float32([10_016, 116] + [16] * 62) ** -0.5))


@pytest.mark.parametrize("shape", [(56, 56, 3), (84, 84, 4), (24, 24, 1)])
def test_whitening_within_the_weights_equals_whitening_each_patch(shape):
    network = PatchCNN(None, Entry("image", shape))
    frames = frames_of(shape)
    network.adopt(network.fit(frames))
    x = torch.from_numpy(frames[:3])
    seen = []
    network.conv.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    network(x)
    plain = network.embed((x[:, 8:16, 16:24].flatten(1) - network.centre) @ network.whitening).relu()
    assert_close(seen[0][:, :, 1, 2], plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("encoder", ["patch_cnn", "small_cnn", "resnet"])
def test_bfloat16_differs_by_rounding_and_auto_takes_it_only_where_it_is_native(encoder, monkeypatch):
    def values(precision, is_native=False):
        monkeypatch.setattr(policies, "has_native_bfloat16", lambda _: is_native)
        torch.manual_seed(0)
        policy = Policy(PolicySpec(Task(24, 24, 3, reads_goal=False).spec, encoder, precision=precision))
        return policy.step({"image": torch.from_numpy(frames_of((24, 24, 3), 4))})[1]

    exact, lossy = values("float32", is_native=True), values("bfloat16")
    assert lossy.dtype == torch.float32
    assert 0 < (lossy - exact).abs().max() < 1e-3
    assert torch.equal(values("auto"), exact)
    assert torch.equal(values("auto", is_native=True), lossy)


def test_components_are_the_largest_and_have_about_equal_variance():
    x = 5 + np.array([[a, b, c] for a in (-1, 1) for b in (-30, 30) for c in (-10, 10)]) * (7 / 8) ** 0.5
    mean, whitening = fit_components(x, 2)
    ridge = 0.1 * 1001 / 3
    assert np.cov(((x - mean) @ whitening).T) == pytest.approx(np.diag([100 / (100 + ridge), 900 / (900 + ridge)]))
