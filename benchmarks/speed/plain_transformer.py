"""Transformer-XL as published: it keeps each layer's inputs, and projects them all again at every step."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, linear


class PlainTransformerXL:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], envs: int, length: int) -> None:
        self._config, self._weights, width = config, weights, config["d_model"]
        self.memories = [torch.zeros(length - 1, envs, width) for _ in range(config["n_layer"])]
        distances = torch.arange(length - 1, -1, -1.0).clamp_max(config["clamp_len"])
        angles = distances[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        self._codes = torch.cat([angles.sin(), angles.cos()], dim=1)

    def forget(self, env: int) -> None:
        for memory in self.memories:
            memory[:, env] = 0

    def __call__(self, h: Tensor) -> Tensor:
        """[B, D] -> [B, D]."""
        for layer, memory in enumerate(self.memories):
            seen, prefix = torch.cat([memory, h[None]]), f"layers.{layer}."
            self.memories[layer] = seen[1:]
            h = self._layer({k.removeprefix(prefix): v for k, v in self._weights.items() if k.startswith(prefix)}, seen)
        return h

    def _layer(self, w: Mapping[str, Tensor], seen: Tensor) -> Tensor:
        heads, h = (self._config["n_head"], self._config["d_head"]), seen[-1]
        queries, keys, values = linear(seen, w["dec_attn.qkv_net.weight"]).unflatten(2, (3, *heads)).unbind(2)
        positions = linear(self._codes, w["dec_attn.r_net.weight"]).unflatten(1, heads)
        scores = torch.einsum("bnd,jbnd->bnj", queries[-1] + w["dec_attn.r_w_bias"], keys)
        scores = scores + torch.einsum("bnd,jnd->bnj", queries[-1] + w["dec_attn.r_r_bias"], positions)
        attended = torch.einsum("bnj,jbnd->bnd", (scores * heads[1] ** -0.5).softmax(dim=-1), values).flatten(1)
        h = h + linear(attended, w["dec_attn.o_net.weight"])
        h = layer_norm(h, h.shape[1:], w["dec_attn.layer_norm.weight"], w["dec_attn.layer_norm.bias"])
        inner = linear(h, w["pos_ff.CoreNet.0.weight"], w["pos_ff.CoreNet.0.bias"]).relu()
        h = h + linear(inner, w["pos_ff.CoreNet.3.weight"], w["pos_ff.CoreNet.3.bias"])
        return layer_norm(h, h.shape[1:], w["pos_ff.layer_norm.weight"], w["pos_ff.layer_norm.bias"])
