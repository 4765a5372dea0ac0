import pytest
import torch
from torch.testing import assert_close

from helm_rllib.frozen.devices import choose_device, has_onednn
from helm_rllib.frozen.layers import Int8Linear

HAS_KERNEL = has_onednn(torch.device("cpu"))
KERNELS = [False, True] if HAS_KERNEL else [False]


@pytest.fixture
def problem():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in ((48, 200), (48,), (7, 200))]


@pytest.mark.parametrize("use_kernel", KERNELS)
def test_int8_is_close_to_float32(problem, use_kernel):
    weight, bias, x = problem
    exact = x @ weight.T + bias
    assert (Int8Linear(weight, bias, use_kernel)(x) - exact).norm() < 0.02 * exact.norm()


@pytest.mark.skipif(not HAS_KERNEL, reason="this processor has no int8 kernel")
def test_the_kernel_matches_plain_arithmetic_even_at_the_largest_sums(problem):
    weight, bias, x = problem
    weight[0], weight[1], x[0, 1:], x[0, 0] = 1, -1, 1, 0  # 8-bit weights saturate here on a processor without VNNI
    assert_close(Int8Linear(weight, bias, True)(x), Int8Linear(weight, bias, False)(x), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("use_kernel", KERNELS)
def test_a_huge_neighbour_does_not_change_a_row(problem, use_kernel):
    weight, bias, x = problem
    layer = Int8Linear(weight, bias, use_kernel)
    assert_close(layer(torch.cat([x, 1e4 * x, 0 * x]))[:7], layer(x), atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("has_cuda", [False, True])
def test_auto_follows_the_machine_and_a_named_device_never_falls_back(monkeypatch, has_cuda):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    assert choose_device("auto").type == ("cuda" if has_cuda else "cpu")
    assert choose_device("cpu").type == "cpu"
    if not has_cuda:
        with pytest.raises(ValueError, match="no CUDA device"):
            choose_device("cuda")
