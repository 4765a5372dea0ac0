"""Frozen layers, the linear ones in each precision. All take and give float32."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from helm_rllib.frozen.devices import cpu_kernels, has_native_bfloat16, has_onednn, int8_product

FLOAT_TYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

# Processors without VNNI add pairs of products in 16 bits and saturate without a word. With 7-bit weights a
# pair stays under 2 * 255 * 63 < 2**15, so every processor computes the same integers.
_WEIGHT_LEVELS = 63
_INPUT_LEVELS = 255
_USUAL_ROWS = 16  # a hint for the packed layout, which serves any number


def frozen_linear(weight: Tensor, bias: Tensor | None, precision: str, device: torch.device) -> nn.Module:
    """A layer for weight [out, in] and bias [out]."""
    weight = weight.detach().to(device, torch.float32)
    bias = weight.new_zeros(len(weight)) if bias is None else bias.detach().to(weight).clone()
    if precision == "int8":
        return Int8Linear(weight, bias, int8_product(device))
    if has_onednn(device) and (precision == "float32" or (precision == "bfloat16" and has_native_bfloat16(device))):
        return PackedLinear(weight, bias, FLOAT_TYPES[precision])
    return FloatLinear(weight, bias, FLOAT_TYPES[precision])


def linear_layers(network: nn.Module) -> list[tuple[nn.Module, str, nn.Linear]]:
    """Each with its parent and name. torch's own attention reads its layers' weights directly, so they are left out."""
    return [
        (parent, name, child)
        for parent in network.modules()
        for name, child in parent.named_children()
        if type(child) is nn.Linear and not isinstance(parent, nn.MultiheadAttention)
    ]


def freeze_linear_layers(network: nn.Module, precision: str, device: torch.device) -> None:
    """In place."""
    for parent, name, layer in linear_layers(network):
        setattr(parent, name, frozen_linear(layer.weight, layer.bias, precision, device))


def multiply_by_onednn(network: nn.Module, device: torch.device) -> None:
    """In place, for float32. torch's own choice is MKL, which has under half the speed on AMD's newer processors."""
    if has_onednn(device):
        for *_, layer in linear_layers(network):
            layer.__class__ = _OneDnnLinear


class _OneDnnLinear(nn.Linear):
    """It keeps its plain weight, which some networks read."""

    def forward(self, input: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise.default(input, self.weight, self.bias, "none", [], "")
        return y


def frozen_layer_norm(weights: Mapping[str, Tensor], name: str, epsilon: float, device: torch.device) -> nn.LayerNorm:
    norm = nn.LayerNorm(len(weights[f"{name}.weight"]), eps=epsilon, device=device)
    norm.load_state_dict({part: weights[f"{name}.{part}"] for part in ("weight", "bias")})
    return norm.requires_grad_(False)


class FloatLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.to(dtype, memory_format=torch.contiguous_format, copy=True).contiguous())
        self.bias = nn.Buffer(bias.to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x.to(self.weight.dtype), self.weight, self.bias).float()


class PackedLinear(nn.Module):
    """With the weights laid out once as oneDNN reads them. On a few rows that is twice as fast."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        own = weight.to(dtype, copy=True).contiguous()
        self.packed = nn.Buffer(torch.ops.mkldnn._reorder_linear_weight(own, _USUAL_ROWS))
        self.bias = nn.Buffer(bias.to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.bias.dtype)
        y: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, self.packed, self.bias, "none", [], "")
        return y.float()


def weight_levels(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers in the shape of weight [out, ...], and a scale [out]."""
    scale = weight.flatten(1).abs().amax(dim=1).clamp_min(1e-12) / _WEIGHT_LEVELS
    return (weight.flatten(1) / scale[:, None]).round().contiguous().view(weight.shape), scale


class Int8Linear(nn.Module):
    """Weights have a scale per output and inputs a range per row, so no row depends on its neighbours.

    `product` is as `int8_product` gives it. `plain` works in float32, on any device, and is no faster than float32.
    """

    def __init__(self, weight: Tensor, bias: Tensor, product: str) -> None:
        super().__init__()
        levels, scale = weight_levels(weight)
        self.product = product
        self.scale = nn.Buffer(scale)
        self.bias = nn.Buffer(bias)
        self.level_sum = nn.Buffer(levels.sum(dim=1) * scale)
        self.zero_points = nn.Buffer(torch.zeros_like(scale, dtype=torch.int64))
        if product == "onednn":
            levels = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        elif product == "ours":
            levels = torch.from_numpy(cpu_kernels(levels.device).multiplying.panels_of(levels.to(torch.int8).numpy()))
        self.levels = nn.Buffer(levels)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        y = self._plain(rows) if self.product == "plain" else self._compiled(rows)
        return y if x.ndim == 2 else y.reshape(*x.shape[:-1], -1)

    def _plain(self, rows: Tensor) -> Tensor:
        low, high = rows.amin(dim=1, keepdim=True), rows.amax(dim=1, keepdim=True)
        step = (high - low) / _INPUT_LEVELS + 1e-12
        product = nn.functional.linear((rows - low).div_(step).round_(), self.levels).mul_(self.scale)
        return torch.addcmul(self.bias, product, step).addcmul_(low, self.level_sum)

    def _compiled(self, rows: Tensor) -> Tensor:
        kernels = cpu_kernels(rows.device)
        levels, ranges = kernels.quantise_rows(rows.contiguous().numpy())
        if self.product == "ours":
            with kernels.PARALLEL:
                threads = kernels.use_torchs_threads()
                product = kernels.multiplying.multiply(levels, self.levels.numpy(), self.scale.numpy(), threads)
        else:
            product = torch.ops.onednn.qlinear_pointwise.default(
                torch.from_numpy(levels), 1.0, 0, self.levels, self.scale, self.zero_points, None,
                1.0, 0, torch.float32, "none", [], "",
            ).numpy()  # fmt: skip
        kernels.restore_rows(product, ranges, self.bias.numpy(), self.level_sum.numpy())
        return torch.from_numpy(product)
