"""Frozen image encoders: uint8 frames in, one embedding per frame out."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from helm_rllib.frozen.convolutions import fold_batch_norms, int8_convolutions, quantise_convolutions
from helm_rllib.frozen.devices import full_float32, sent_to
from helm_rllib.frozen.layers import FLOAT_TYPES, freeze_linear_layers, linear_layers, multiply_by_onednn
from helm_rllib.frozen.weights import fingerprint

# Frames go through in chunks of this many input pixels. On a CPU larger chunks only cost memory.
_CHUNK_PIXELS = {"cpu": 4 * 224**2, "cuda": 256 * 224**2}
CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
CLIP_STD = (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class Preprocessing:
    size: int
    mean: Sequence[float]
    std: Sequence[float]
    crop: bool  # CLIP keeps the aspect ratio and crops; otherwise the whole frame is scaled to a square


def preprocess(frames: Tensor, settings: Preprocessing) -> Tensor:
    """uint8 [B, H, W, 3] -> float32 [B, 3, S, S], on the frames' device.

    As in P1's code, nothing is rounded back to 8 bits. Pillow does that, and CLIP RN50 notices (docs/models.md).
    """
    size, (height, width) = settings.size, frames.shape[1:3]
    shorter = min(height, width)
    shape = (size * height // shorter, size * width // shorter) if settings.crop else (size, size)
    x = frames.permute(0, 3, 1, 2).float() / 255
    x = nn.functional.interpolate(x, shape, mode="bicubic", antialias=True).clamp_(0, 1)
    top, left = (round((side - size) / 2) for side in shape)
    mean, std = (x.new_tensor(values)[:, None, None] for values in (settings.mean, settings.std))
    return (x[:, :, top : top + size, left : left + size] - mean) / std


class FrozenNetwork(nn.Module):
    """One that is built in its precision and on its device, and takes float32."""

    def __init__(self, checksum: float) -> None:
        super().__init__()
        self.fingerprint = checksum


class ImageEncoder(nn.Module):
    def __init__(
        self,
        network: nn.Module,
        read_out: Callable[[nn.Module, Tensor], Tensor],
        preprocessing: Preprocessing,
        precision: str,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        self.device = device
        self._read_out = read_out
        self.network = network.eval().requires_grad_(False)
        self._chunk = max(1, _CHUNK_PIXELS[device.type] // preprocessing.size**2)
        self.int8_error = 0.0  # on sample frames, as a share of the embeddings' norm, if it has int8 convolutions
        if isinstance(network, FrozenNetwork):
            self.fingerprint = network.fingerprint
            self.dtype = torch.float32
        else:
            self.fingerprint = fingerprint(network.parameters())
            self.dtype = FLOAT_TYPES.get(precision, torch.float32)
            self._freeze(precision)
        with torch.random.fork_rng(devices=[]):
            first, again = self(torch.arange(192, dtype=torch.uint8).view(1, 8, 8, 3).repeat(2, 1, 1, 1))
        if (first - again).norm() > 0.05 * first.norm():
            raise ValueError("it gives one frame two different embeddings")
        self.width = len(first)

    def _freeze(self, precision: str) -> None:
        frame = torch.randint(256, (1, 8, 8, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
        network, device = self.network, self.device
        run = functools.partial(self._read_out, network, preprocess(frame, self.preprocessing))
        fold_batch_norms(network, run)
        network.to(device).to(self.dtype)
        for module in network.modules():  # frames come with their channels last, and convolutions are faster that way
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
        if precision == "float32":
            multiply_by_onednn(network, device)
        if precision == "int8":
            convolutions = int8_convolutions(network)
            layers: list[nn.Conv2d | nn.Linear] = [*convolutions, *(layer for *_, layer in linear_layers(network))]
            if 2 * sum(layer.weight.numel() for layer in layers) < sum(map(Tensor.numel, network.parameters())):
                raise ValueError("most of its weights are in layers that have no int8 form; change precision.encoder")
            exact = self(samples := colour_blocks()) if convolutions else None
            freeze_linear_layers(network, precision, device)
            quantise_convolutions(network, device)
            if convolutions and device.type == "cpu":
                self._chunk = 1  # each frame has its own range, and alone it stays in the processor's cache
            if exact is not None:
                self.int8_error = float((self(samples) - exact).norm() / exact.norm())

    @torch.inference_mode()
    def forward(self, frames: Tensor) -> Tensor:
        """uint8 [B, H, W, 3] -> float32 [B, E]."""
        chunks = sent_to(frames, self.device).split(self._chunk)
        inputs = (preprocess(chunk, self.preprocessing).to(self.dtype) for chunk in chunks)
        with full_float32(self.device):
            return torch.cat([self._read_out(self.network, x).flatten(1).float() for x in inputs])


def grey_pixels(frames: Tensor) -> Tensor:
    """What stands for an embedding in the methods without an encoder. uint8 [B, H, W, 3] -> [B, H x W], 0 to 1."""
    return frames.float().mean(dim=-1).flatten(1) / 255


def colour_blocks() -> Tensor:
    """Seeded frames, uint8 [8, 56, 56, 3]."""
    generator = torch.Generator().manual_seed(0)
    blocks = torch.randint(256, (8, 7, 7, 3), generator=generator) * torch.rand(8, 1, 1, 3, generator=generator)
    return blocks.byte().repeat_interleave(8, 1).repeat_interleave(8, 2)


def settle_batch_norms(
    network: nn.Module, read_out: Callable[[nn.Module, Tensor], Tensor], preprocessing: Preprocessing
) -> None:
    """Fit a random network's BatchNorm statistics on seeded blocks of colour. Without them all frames look alike."""
    norms = [module for module in network.eval().modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.train().momentum = 1.0
    read_out(network, preprocess(colour_blocks(), preprocessing))
    network.eval()
