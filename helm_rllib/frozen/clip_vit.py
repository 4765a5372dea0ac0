"""OpenAI's CLIP ViTs on a CPU. Against open_clip's tower, this has packed weights, and spares seconds of imports."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from helm_rllib.frozen.images import CLIP_MEAN, CLIP_STD, FrozenNetwork, ImageEncoder, Preprocessing
from helm_rllib.frozen.layers import frozen_layer_norm, frozen_linear
from helm_rllib.frozen.sources import Source
from helm_rllib.frozen.weights import fingerprint, open_weights

_HEAD_WIDTH = 64
_EPSILON = 1e-5
_GELU_SLOPE = 1.702  # QuickGELU(x) = SiLU(1.702 x) / 1.702, and both factors move into the weights
_CPU = torch.device("cpu")


class _Block(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], name: str, precision: str) -> None:
        super().__init__()

        def linear(prefix: str, weight_factor: float = 1.0, bias_factor: float = 1.0) -> nn.Module:
            weight = weights[f"{name}.{prefix}weight"].float() * weight_factor
            bias = weights[f"{name}.{prefix}bias"].float() * bias_factor
            return frozen_linear(weight, bias, precision, _CPU)

        self.attention_norm = frozen_layer_norm(weights, f"{name}.ln_1", _EPSILON, _CPU)
        self.feedforward_norm = frozen_layer_norm(weights, f"{name}.ln_2", _EPSILON, _CPU)
        self.qkv = linear("attn.in_proj_")
        self.mix = linear("attn.out_proj.")
        self.expand = linear("mlp.c_fc.", _GELU_SLOPE, _GELU_SLOPE)
        self.contract = linear("mlp.c_proj.", 1 / _GELU_SLOPE)

    def forward(self, h: Tensor, kept: int) -> Tensor:
        """[B, T, D] -> [B, kept, D], of the first tokens."""
        heads = self.qkv(self.attention_norm(h)).unflatten(2, (3, -1, _HEAD_WIDTH))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query[:, :, :kept], key, value)
        h = self.mix(attended.transpose(1, 2).flatten(2)).add_(h[:, :kept])
        hidden = nn.functional.silu(self.expand(self.feedforward_norm(h)), inplace=True)
        output: Tensor = self.contract(hidden).add_(h)
        return output


class ClipViT(FrozenNetwork):
    """`weights` are those of open_clip's tower. Only the blocks' products take the precision."""

    def __init__(self, weights: Mapping[str, Tensor], precision: str) -> None:
        super().__init__(fingerprint(weights.values()))
        kernel = weights["conv1.weight"]
        self._patch = kernel.shape[-1]
        self.embed = frozen_linear(kernel.flatten(1), None, "float32", _CPU)
        self.first_token = nn.Buffer(weights["class_embedding"].to(torch.float32, copy=True))
        self.positions = nn.Buffer(weights["positional_embedding"].to(torch.float32, copy=True))
        self.image_size = self._patch * math.isqrt(len(self.positions) - 1)
        self.first_norm = frozen_layer_norm(weights, "ln_pre", _EPSILON, _CPU)
        layers = range(sum(name.endswith(".ln_1.weight") for name in weights))
        self.blocks = nn.ModuleList(_Block(weights, f"transformer.resblocks.{layer}", precision) for layer in layers)
        self.last_norm = frozen_layer_norm(weights, "ln_post", _EPSILON, _CPU)
        self.project = frozen_linear(weights["proj"].T, None, "float32", _CPU)

    def forward(self, x: Tensor) -> Tensor:
        """[B, 3, S, S] -> [B, E]."""
        patches = x.unfold(2, self._patch, self._patch).unfold(3, self._patch, self._patch)
        tokens = self.embed(patches.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2))
        h = self.first_norm(torch.cat([self.first_token.expand(len(x), 1, -1), tokens], dim=1) + self.positions)
        *earlier, last = self.blocks
        for block in earlier:
            h = block(h, h.shape[1])
        output: Tensor = self.project(self.last_norm(last(h, 1)[:, 0]))
        return output


def suits(source: Source, device: torch.device) -> bool:
    return device.type == "cpu" and not source.random and (source.architecture or "").startswith("ViT-")


def image_encoder(source: Source, image_size: int | None, precision: str, device: torch.device) -> ImageEncoder:
    network = ClipViT(open_weights(source.weights).under("visual."), precision)
    if image_size not in (None, network.image_size):
        raise ValueError(f"its position embeddings fit only {network.image_size} pixels; remove image_size")
    preprocessing = Preprocessing(network.image_size, CLIP_MEAN, CLIP_STD, crop=True)
    return ImageEncoder(network, nn.Module.__call__, preprocessing, precision, device)
