"""GPT-2, without the overhead of transformers' layers."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.frozen.attention import Window, per_window
from helm_rllib.frozen.decoder import Decoder
from helm_rllib.frozen.layers import frozen_layer_norm, frozen_linear
from helm_rllib.frozen.tokens import TokenTable

_SUPPORTED = {
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
}


class _Block(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], name: str, epsilon: float, precision: str, device: torch.device):
        super().__init__()
        self.attention_norm = frozen_layer_norm(weights, f"{name}.ln_1", epsilon, device)
        self.feedforward_norm = frozen_layer_norm(weights, f"{name}.ln_2", epsilon, device)
        self.qkv, self.mix, self.expand, self.contract = (
            frozen_linear(weights[f"{name}.{part}.weight"].T, weights[f"{name}.{part}.bias"], precision, device)
            for part in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
        )

    def finish(self, h: Tensor, attended: Tensor) -> Tensor:
        h = h + self.mix(attended)
        return h + self.contract(nn.functional.gelu(self.expand(self.feedforward_norm(h)), approximate="tanh"))


class GPT2(Decoder):
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], precision: str, device: torch.device):
        self.check_settings(config, _SUPPORTED)
        tokens, heads, epsilon = weights["wte.weight"], config["n_head"], config.get("layer_norm_epsilon", 1e-5)
        super().__init__(TokenTable([(tokens, None)]), config["n_layer"], heads, tokens.shape[1] // heads)
        self.place_caches(precision, device)
        self.position_embeddings = nn.Buffer(weights["wpe.weight"].to(device, torch.float32, copy=True))
        self.positions = len(self.position_embeddings)
        self.final_norm = frozen_layer_norm(weights, "ln_f", epsilon, device)
        start = tokens[config["bos_token_id"]].to(device, torch.float32) + self.position_embeddings[0]
        self.blocks: list[_Block] = []
        self.starts = []
        h = start[None]
        for layer in range(self.layers):
            # The start token's activations are hundreds of times larger than any other's, so it runs in float32.
            exact = _Block(weights, f"h.{layer}", epsilon, "float32", device)
            _, key, value = exact.qkv(exact.attention_norm(h)).view(3, heads, 1, self.head_width)
            self.starts.append(torch.cat([key, value], dim=1))
            h = exact.finish(h, value.view(1, -1))
            self.blocks.append(
                exact if precision == "float32" else _Block(weights, f"h.{layer}", epsilon, precision, device)
            )
        self._registered = nn.ModuleList(self.blocks)

    def _advance(self, x: Tensor, positions: Tensor, windows: Sequence[Window]) -> Tensor:
        h = x + self.position_embeddings[positions]
        for layer, block in enumerate(self.blocks):
            qkv = block.qkv(block.attention_norm(h))
            h = block.finish(h, per_window(functools.partial(self._attend, layer), windows, qkv))
        output: Tensor = self.final_norm(h)
        return output

    def _attend(self, layer: int, window: Window, qkv: Tensor) -> Tensor:
        query, key, value = qkv.view(len(qkv), 3, self.heads, self.head_width).unbind(1)
        return window.attend(layer, (query * self.head_width**-0.5)[:, :, None], key, value, start=self.starts[layer])
