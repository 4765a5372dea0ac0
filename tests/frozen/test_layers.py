import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helm_rllib.frozen.devices import choose_device, has_onednn
from helm_rllib.frozen.layers import Int8Linear

HAS_AVX2 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
KERNELS = ["onednn", *["ours"] * HAS_AVX2] if has_onednn(torch.device("cpu")) else []


@pytest.fixture
def problem():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in ((48, 200), (48,), (7, 200))]


@pytest.mark.parametrize("product", ["plain", *KERNELS])
def test_int8_is_close_to_float32(problem, product):
    weight, bias, x = problem
    exact = x @ weight.T + bias
    assert (Int8Linear(weight, bias, product)(x) - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize("product", KERNELS)
def test_the_kernel_matches_plain_arithmetic_even_at_the_largest_sums(problem, product):
    weight, bias, x = problem
    weight[0], weight[1], x[0, 1:], x[0, 0] = 1, -1, 1, 0  # 8-bit weights saturate here on a processor without VNNI
    assert_close(Int8Linear(weight, bias, product)(x), Int8Linear(weight, bias, "plain")(x), atol=1e-4, rtol=1e-5)


@pytest.mark.skipif("ours" not in KERNELS, reason="this processor lacks AVX2")
def test_our_product_is_exact_for_any_shape_and_count_of_threads():
    from helm_rllib.frozen.kernels.multiplying import multiply, panels_of

    generator = np.random.default_rng(0)
    for rows, inputs, outputs, threads in generator.integers(1, (300, 70, 70, 9), (200, 4)).tolist():
        x = generator.integers(256, size=(rows, inputs), dtype=np.uint8)
        weights = generator.integers(-63, 64, (outputs, inputs), dtype=np.int8)
        product = multiply(x, panels_of(weights), np.full(outputs, 0.5, np.float32), threads)
        assert np.array_equal(product, x.astype(int) @ weights.T / 2)


@pytest.mark.parametrize("product", ["plain", *KERNELS])
def test_a_huge_neighbour_does_not_change_a_row(problem, product):
    weight, bias, x = problem
    layer = Int8Linear(weight, bias, product)
    assert_close(layer(torch.cat([x, 1e4 * x, 0 * x]))[:7], layer(x), atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("has_cuda", [False, True])
def test_auto_follows_the_machine_and_a_named_device_never_falls_back(monkeypatch, has_cuda):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    assert choose_device("auto").type == ("cuda" if has_cuda else "cpu")
    assert choose_device("cpu").type == "cpu"
    if not has_cuda:
        with pytest.raises(ValueError, match="no CUDA device"):
            choose_device("cuda")
