import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from helm_rllib.frozen import loading
from helm_rllib.frozen.convolutions import Int8Convolution, fold_batch_norms, kernel_levels
from helm_rllib.frozen.devices import full_float32, has_int8_kernel, sent_to
from helm_rllib.frozen.sources import locate

CPU = torch.device("cpu")
KERNELS = [False, True] if has_int8_kernel(CPU) else [False]


class Block(nn.Module):
    def __init__(self, reads_twice):
        super().__init__()
        self.conv, self.norm, self.reads_twice = nn.Conv2d(4, 6, 3, bias=False), nn.BatchNorm2d(6), reads_twice
        for tensor in (self.norm.running_mean, self.norm.running_var, self.norm.weight.data, self.norm.bias.data):
            tensor.uniform_(0.5, 2)

    def forward(self, x):
        y = self.conv(x)
        return self.norm(y) + y if self.reads_twice else self.norm(y)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("reads_twice", [False, True])
def test_batch_norms_are_folded_only_where_that_changes_nothing(reads_twice):
    block, (sample, x) = Block(reads_twice).eval(), torch.randn(2, 1, 4, 8, 8)
    stock = copy.deepcopy(block)
    fold_batch_norms(block, lambda: block(sample))
    assert isinstance(block.norm, nn.BatchNorm2d if reads_twice else nn.Identity)
    assert_close(block(x), stock(x), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("use_kernel", KERNELS)
@pytest.mark.parametrize("geometry", [(1,), (3, 1, 1), (3, 2, 2, 2)])
def test_int8_is_close_and_no_frame_depends_on_its_neighbours(geometry, use_kernel):
    conv, x = nn.Conv2d(16, 24, *geometry), torch.randn(3, 16, 9, 11) + 0.5
    rough = (layer := Int8Convolution(conv, use_kernel))(x)
    assert 0 < (rough - conv(x)).norm() < 0.03 * conv(x).norm()
    company = layer(torch.cat([x, 1e4 * x, 0 * x, torch.nan * x]))
    assert_close(company[:3], rough)
    assert company.flatten(1).isfinite().all(dim=1).tolist() == [True] * 9 + [False] * 3


@pytest.mark.skipif(len(KERNELS) == 1, reason="this processor has no int8 kernel")
@pytest.mark.parametrize("low", [0.0, -0.3])
def test_the_kernel_matches_plain_arithmetic_even_at_the_largest_sums(low):
    conv, x = nn.Conv2d(64, 8, 3, padding=1), torch.ones(1, 64, 6, 6)
    conv.weight[0], conv.weight[1], x[0, 0] = 1, -1, low
    assert_close(Int8Convolution(conv, True)(x), Int8Convolution(conv, False)(x), atol=1e-3, rtol=1e-5)


def test_float32_convolutions_keep_all_their_bits_on_a_gpu_and_the_setting_is_put_back():
    before = torch.backends.cudnn.conv.fp32_precision
    with full_float32(torch.device("cuda")):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == before


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_pinned_transfer_is_not_spoilt_by_reusing_its_source():
    source = torch.arange(2**22)
    sent = sent_to(source, torch.device("cuda"))
    source.zero_()
    assert torch.equal(sent.cpu(), torch.arange(2**22))


def test_rounding_keeps_each_kernels_sum():
    weight = torch.randn(6, 20, 3, 3, generator=torch.Generator().manual_seed(0))
    levels, scale = kernel_levels(weight)
    errors = levels - weight / scale[:, None, None, None]
    assert torch.equal(levels, levels.round()) and levels.abs().max() == 63
    assert errors.sum(dim=(2, 3)).abs().max() <= 0.5001 and errors.abs().max() < 1


@pytest.mark.hub
def test_an_encoder_that_int8_would_ruin_is_refused(monkeypatch):
    arguments = locate("timm/resnet18.a1_in1k"), 64, "int8", torch.device("cpu")
    assert 0.01 < loading.load_image_encoder(*arguments).int8_error < 0.1
    monkeypatch.setattr("helm_rllib.frozen.layers._WEIGHT_LEVELS", 3)
    with pytest.raises(ValueError, match=r"int8 changes the embeddings of timm/resnet18\S+ by \d+%.*float32"):
        loading.load_image_encoder(*arguments)
