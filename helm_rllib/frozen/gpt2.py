"""GPT-2 as a memory: a sliding window behind a start token."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.frozen.language import Cache, LanguageModel, Window, per_window
from helm_rllib.frozen.layers import frozen_layer_norm, frozen_linear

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


class GPT2(LanguageModel):
    """GPT-2 parks spare attention on position 0, so the start token stays there, outside the window.

    Its positions are absolute and finite. When they run out, the cache is rebuilt from the last M inputs at
    positions 1 to M.
    """

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], precision: str, device: torch.device):
        self.check_settings(config, _SUPPORTED)
        weights = {name.removeprefix("transformer."): tensor for name, tensor in weights.items()}
        tokens, heads, epsilon = weights["wte.weight"], config["n_head"], config.get("layer_norm_epsilon", 1e-5)
        super().__init__(tokens, config["n_layer"], heads, tokens.shape[1] // heads, device)
        self.position_embeddings = nn.Buffer(weights["wpe.weight"].to(device, torch.float32, copy=True))
        self.final_norm = frozen_layer_norm(weights, "ln_f", epsilon, device)
        start = tokens[config["bos_token_id"]].to(device, torch.float32) + self.position_embeddings[0]
        self.blocks: list[_Block] = []
        self.start_keys, self.start_values = [], []
        h = start[None]
        for layer in range(self.layers):
            # The start token's activations are hundreds of times larger than any other's, so it runs in float32.
            exact = _Block(weights, f"h.{layer}", epsilon, "float32", device)
            _, key, value = exact.qkv(exact.attention_norm(h)).view(3, heads, 1, self.head_width)
            self.start_keys.append(key)
            self.start_values.append(value)
            h = exact.finish(h, value.view(1, -1))
            self.blocks.append(
                exact if precision == "float32" else _Block(weights, f"h.{layer}", epsilon, precision, device)
            )
        self._registered = nn.ModuleList(self.blocks)

    @property
    def max_length(self) -> int:
        return len(self.position_embeddings) // 2

    def step(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> list[Tensor]:
        windows, positions = [], []
        for x, t, cache in zip(inputs, steps, caches, strict=True):
            last, length = len(self.position_embeddings) - 1, cache.length
            position = torch.where(t < last, t + 1, length + (t - last) % (last + 1 - length))
            due = (t >= last) & (position == length)
            if due.any():
                self._rebuild(cache, due, t[due])
            windows.append(Window(cache, t, filled=t + 1))
            windows[-1].store_input(x)
            positions.append(position)
        outputs = self._advance(torch.cat(list(inputs)), torch.cat(positions), windows)
        return list(outputs.split([len(x) for x in inputs]))

    def _rebuild(self, cache: Cache, rows: Tensor, steps: Tensor) -> None:
        fresh, inputs = self.new_cache(len(steps), cache.length), cache.inputs[rows]
        for position in range(1, cache.length):
            earlier = steps - cache.length + position
            x = inputs[torch.arange(len(steps)), earlier % cache.length]
            filled = torch.full_like(steps, position)
            self._advance(x, filled, [Window(fresh, earlier, filled)])
        cache.keys[:, rows], cache.values[:, rows] = fresh.keys, fresh.values

    def _advance(self, x: Tensor, positions: Tensor, windows: Sequence[Window]) -> Tensor:
        h = x + self.position_embeddings[positions]
        for layer, block in enumerate(self.blocks):
            qkv = block.qkv(block.attention_norm(h))
            h = block.finish(h, per_window(functools.partial(self._attend, layer), windows, qkv))
        output: Tensor = self.final_norm(h)
        return output

    def _attend(self, layer: int, window: Window, qkv: Tensor) -> Tensor:
        query, key, value = qkv.view(len(qkv), 3, self.heads, self.head_width).unbind(1)
        keys, values = window.store(layer, key, value)
        query = (query * self.head_width**-0.5)[:, :, None]
        scores = (query @ keys.mT).masked_fill_(window.empty, -torch.inf)
        start_score = (query * self.start_keys[layer]).sum(dim=-1, keepdim=True)
        weights = torch.cat([start_score, scores], dim=-1).softmax(dim=-1)
        return torch.addcmul(weights[..., 1:] @ values, weights[..., :1], self.start_values[layer]).flatten(1)
