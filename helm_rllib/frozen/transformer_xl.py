"""Transformer-XL (Dai et al., 2019) for inference, in the layout of `transfo-xl/transfo-xl-wt103`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.frozen.attention import Cache, Window, per_window
from helm_rllib.frozen.language import LanguageModel
from helm_rllib.frozen.layers import frozen_layer_norm, frozen_linear
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.frozen.weights import Weights

WT103: dict[str, Any] = {
    "vocab_size": 267_735,
    "cutoffs": [20_000, 40_000, 200_000],
    "div_val": 4,
    "d_model": 1024,
    "d_embed": 1024,
    "n_layer": 18,
    "n_head": 16,
    "d_head": 64,
    "d_inner": 4096,
    "clamp_len": 1000,
    "layer_norm_epsilon": 1e-5,
}
# Masking a place equals zeroing its memory only if nothing is normalised before the bias-free projections.
_SUPPORTED = {"pre_lnorm": False, "attn_type": 0}


def _clusters(config: Mapping[str, Any]) -> list[tuple[int, int]]:
    """(tokens, width) of each cluster of the adaptive embedding."""
    edges = [0, *(config["cutoffs"] if config["div_val"] > 1 else []), config["vocab_size"]]
    return [(edges[i + 1] - edges[i], config["d_embed"] // config["div_val"] ** i) for i in range(len(edges) - 1)]


def token_table(config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> TokenTable:
    """With the factor sqrt(D) that the model applies to tokens and not to fed embeddings."""
    width = config["d_model"]
    clusters: list[tuple[Tensor, Tensor | None]] = []
    for i, shape in enumerate(_clusters(config)):
        # Safetensors keeps one name of a tied pair. The first projection is not tied.
        name, tied = f"word_emb.emb_layers.{i}.weight", f"crit.out_layers.{i}.weight"
        table = weights[tied if name not in weights and tied in weights else name].float() * width**0.5
        if table.shape != shape:
            raise ValueError(f"its {name} is {list(table.shape)}, but its config asks for {list(shape)}")
        if config["div_val"] == 1 and config["d_embed"] == width:
            clusters.append((table, None))
        else:
            name = f"word_emb.emb_projs.{i}"
            clusters.append(
                (table, weights[f"crit.out_projs.{i}" if i > 0 and name not in weights else name].T.clone())
            )
    return TokenTable(clusters)


def _normal(deviation: float, *shape: int, mean: float = 0.0) -> Callable[[], Tensor]:
    return lambda: torch.randn(shape).mul_(deviation).add_(mean)


def random_weights(config: Mapping[str, Any]) -> Weights:
    """The architecture's own initialisation, from torch's global generator."""
    width, inner, heads = config["d_model"], config["d_inner"], (config["n_head"], config["d_head"])
    draws = {}
    for i, (tokens, cluster_width) in enumerate(_clusters(config)):
        draws[f"word_emb.emb_layers.{i}.weight"] = _normal(0.02, tokens, cluster_width)
        draws[f"word_emb.emb_projs.{i}"] = _normal(0.01, width, cluster_width)
    of_a_layer = {
        "dec_attn.qkv_net.weight": _normal(0.02, 3 * heads[0] * heads[1], width),
        "dec_attn.r_net.weight": _normal(0.02, heads[0] * heads[1], width),
        "dec_attn.o_net.weight": _normal(0.02, width, heads[0] * heads[1]),
        "dec_attn.r_w_bias": _normal(0.02, *heads),
        "dec_attn.r_r_bias": _normal(0.02, *heads),
        "pos_ff.CoreNet.0.weight": _normal(0.02, inner, width),
        "pos_ff.CoreNet.3.weight": _normal(0.02, width, inner),
        "pos_ff.CoreNet.0.bias": lambda: torch.zeros(inner),
        "pos_ff.CoreNet.3.bias": lambda: torch.zeros(width),
    }
    for norm in ("dec_attn.layer_norm", "pos_ff.layer_norm"):
        of_a_layer |= {f"{norm}.weight": _normal(0.02, width, mean=1), f"{norm}.bias": lambda: torch.zeros(width)}
    for layer in range(config["n_layer"]):
        draws |= {f"layers.{layer}.{name}": draw for name, draw in of_a_layer.items()}
    return Weights.drawn(draws)


class _Block(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], name: str, epsilon: float, precision: str, device: torch.device):
        super().__init__()
        attention, feedforward = f"{name}.dec_attn", f"{name}.pos_ff"
        content_bias, position_bias = (weights[f"{attention}.{part}"].float() for part in ("r_w_bias", "r_r_bias"))
        # The layer gives the query with its content bias, and scaled.
        scale, width = content_bias.shape[1] ** -0.5, content_bias.numel()
        qkv = weights[f"{attention}.qkv_net.weight"].to(torch.float32, copy=True)
        qkv[:width] *= scale
        bias = nn.functional.pad(content_bias.flatten() * scale, (0, 2 * width))
        self.qkv = frozen_linear(qkv, bias, precision, device)
        self.mix = frozen_linear(weights[f"{attention}.o_net.weight"], None, precision, device)
        self.expand, self.contract = (
            frozen_linear(weights[f"{part}.weight"], weights[f"{part}.bias"], precision, device)
            for part in (f"{feedforward}.CoreNet.0", f"{feedforward}.CoreNet.3")
        )
        self.attention_norm = frozen_layer_norm(weights, f"{attention}.layer_norm", epsilon, device)
        self.feedforward_norm = frozen_layer_norm(weights, f"{feedforward}.layer_norm", epsilon, device)
        self.position_shift = nn.Buffer(((position_bias - content_bias) * scale)[:, None].to(device))
        self.position_projection = nn.Buffer(weights[f"{attention}.r_net.weight"].to(device, torch.float32, copy=True))


class TransformerXL(LanguageModel):
    """As in the reference, places before an episode's start hold zeros and still take attention by position."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], precision: str, device: torch.device):
        self.check_settings(config, _SUPPORTED)
        config = {**WT103, **config}
        super().__init__(token_table(config, weights), config["n_layer"], config["n_head"], config["d_head"])
        self.place_caches(precision, device)
        self.max_distance = config["clamp_len"]
        self.blocks = [
            _Block(weights, f"layers.{layer}", config["layer_norm_epsilon"], precision, device)
            for layer in range(self.layers)
        ]
        self._registered = nn.ModuleList(self.blocks)
        self._position_keys: dict[int, list[tuple[Tensor, Tensor]]] = {}

    def advance(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> Tensor:
        windows = [Window(cache, t, filled=t + 1) for t, cache in zip(steps, caches, strict=True)]
        h = torch.cat(list(inputs))
        for layer, block in enumerate(self.blocks):
            attended = per_window(functools.partial(self._attend, layer), windows, block.qkv(h))
            h = block.attention_norm(h + block.mix(attended))
            h = block.feedforward_norm(h + block.contract(block.expand(h).relu_()))
        return h

    def _attend(self, layer: int, window: Window, qkv: Tensor) -> Tensor:
        query, key, value = qkv.view(len(qkv), 3, self.heads, self.head_width).unbind(1)
        position_keys, constant = self._keys_by_age(window.cache.length)[layer]
        by_age = torch.baddbmm(constant, query.transpose(0, 1), position_keys)
        return window.attend(layer, query[:, :, None], key, value, by_age=by_age)

    def _keys_by_age(self, length: int) -> list[tuple[Tensor, Tensor]]:
        """Each layer's projected position codes [heads, head width, M], and their scores for a query of zero."""
        if length not in self._position_keys:
            distance = torch.arange(length, device=self.device).float()
            distance = distance.clamp_max(self.max_distance) if self.max_distance > 0 else distance
            angles = distance[:, None] / 10_000 ** (torch.arange(0, self.width, 2, device=self.device) / self.width)
            codes = torch.cat([angles.sin(), angles.cos()], dim=1)
            keys = [(block.position_projection @ codes.T).view(self.heads, -1, length) for block in self.blocks]
            self._position_keys[length] = [
                (each, block.position_shift @ each) for each, block in zip(keys, self.blocks, strict=True)
            ]
        return self._position_keys[length]
