"""Frozen convolutions: BatchNorm folded in, and int8."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from helm_rllib.frozen.devices import cpu_kernels, has_int8_kernel
from helm_rllib.frozen.layers import weight_levels


def _replace(network: nn.Module, replacements: dict[nn.Module, nn.Module]) -> None:
    for parent in list(network.modules()):
        for name, child in parent._modules.items():
            if child in replacements:
                setattr(parent, name, replacements[child])


def _calls(network: nn.Module, run: Callable[[], Tensor]) -> tuple[Tensor, list[tuple[nn.Module, Tensor, Tensor]]]:
    """The output, and each call of a plain convolution or BatchNorm with its input and output."""
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []
    plain = (module for module in network.modules() if type(module) in (nn.Conv2d, nn.BatchNorm2d))
    hooks = [module.register_forward_hook(lambda module, x, y: calls.append((module, x[0], y))) for module in plain]
    try:
        return run(), calls
    finally:
        for hook in hooks:
            hook.remove()


def fold_batch_norms(network: nn.Module, run: Callable[[], Tensor]) -> None:
    """In place, each into the convolution that feeds it. `run` applies the network to a sample.

    The network stays as it was if that changes the sample's output, as when something else reads a convolution.
    """
    if not any(type(module) is nn.BatchNorm2d for module in network.modules()):
        return
    expected, calls = _calls(network, run)
    source_of = {id(y): module for module, _, y in calls if type(module) is nn.Conv2d}
    folded: dict[nn.Module, nn.Module] = {}
    for norm, x, _ in calls:
        if type(norm) is nn.BatchNorm2d and norm.track_running_stats and (conv := source_of.get(id(x))):
            folded |= {conv: nn.utils.fuse_conv_bn_eval(conv, norm), norm: nn.Identity()}
    _replace(network, folded)
    if not (run() - expected).norm() <= 1e-3 * expected.norm():
        _replace(network, {new: old for old, new in folded.items()})


def int8_convolutions(network: nn.Module) -> list[nn.Conv2d]:
    """Those worth an int8 form. The first and the grouped ones have few products, and would lose the most."""
    plain = (conv for conv in network.modules() if type(conv) is nn.Conv2d and conv.padding_mode == "zeros")
    return [conv for conv in plain if conv.in_channels > 3 and conv.groups == 1 and not isinstance(conv.padding, str)]


def quantise_convolutions(network: nn.Module, device: torch.device) -> None:
    """In place."""
    _replace(network, {conv: Int8Convolution(conv, has_int8_kernel(device)) for conv in int8_convolutions(network)})


def kernel_levels(weight: Tensor) -> tuple[Tensor, Tensor]:
    """As `weight_levels` for [out, in, H, W], but rounded so that each H x W kernel keeps its sum.

    Neighbouring cells are alike, so the sum is what counts most (as in SQuant; Guo et al., 2022).
    """
    levels, scale = weight_levels(weight)
    errors = (levels - weight / scale[:, None, None, None]).flatten(2)
    excess = errors.sum(dim=2, keepdim=True).round()
    ranks = (-errors * excess.sign()).argsort(dim=2, stable=True).argsort(dim=2)  # the nearest to a tie first
    return levels - (excess.sign() * (ranks < excess.abs())).view(levels.shape), scale


class Int8Convolution(nn.Module):
    """As `Int8Linear`, with a range per frame."""

    def __init__(self, conv: nn.Conv2d, use_kernel: bool) -> None:
        super().__init__()
        levels, scale = kernel_levels(conv.weight.detach())
        self.use_kernel, self._is_packed = use_kernel, False
        self._geometry = list(conv.stride), list(map(int, conv.padding)), list(conv.dilation), 1
        self.bias = nn.Buffer(torch.zeros_like(scale) if conv.bias is None else conv.bias.detach())
        self.scale, self.zero_points = nn.Buffer(scale), nn.Buffer(torch.zeros_like(scale, dtype=torch.int64))
        self.weight = nn.Buffer(scale.new_empty(0))  # some networks read a layer's type and device from it
        self.levels: Tensor = nn.Buffer(levels.to(torch.int8) if use_kernel else levels)

    def forward(self, x: Tensor) -> Tensor:
        if not self.use_kernel:
            return self._plain(x)
        return self._compiled(x) if len(x) == 1 else torch.cat([self._compiled(frame) for frame in x.split(1)])

    def _plain(self, x: Tensor) -> Tensor:
        low, high = x.amin(dim=(1, 2, 3), keepdim=True).clamp_max(0), x.amax(dim=(1, 2, 3), keepdim=True).clamp_min(0)
        step = (high - low) / 255 + 1e-12
        zero = (-low * step.reciprocal()).round()
        levels = ((x * step.reciprocal()).round() + zero).clamp(0, 255) - zero
        product = nn.functional.conv2d(levels, self.levels, None, *self._geometry)
        return product * step * self.scale[:, None, None] + self.bias[:, None, None]

    def _compiled(self, frame: Tensor) -> Tensor:
        cells = frame.permute(0, 2, 3, 1).contiguous()
        levels = torch.empty(cells.shape, dtype=torch.uint8)
        kernels = cpu_kernels(frame.device)
        kernels.use_torchs_threads()
        with kernels.PARALLEL:
            step, zero = kernels.quantise_parts(*(x.numpy().reshape(cells.shape[1], -1) for x in (cells, levels)))
        if not self._is_packed:  # the best layout depends on the input's shape
            packed = torch.ops.onednn.qconv_prepack(self.levels, self.scale, step, zero, *self._geometry, frame.shape)
            self.levels, self._is_packed = packed, True
        y: Tensor = torch.ops.onednn.qconv2d_pointwise.default(
            levels.permute(0, 3, 1, 2), step, zero, self.levels, self.scale, self.zero_points, self.bias,
            *self._geometry, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return y if step < float("inf") else y.fill_(torch.nan)
