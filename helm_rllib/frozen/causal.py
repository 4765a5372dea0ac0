"""Causal language models of transformers, such as Llama: their own layers around our cached attention."""

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import torch
import transformers
from torch import Tensor

from helm_rllib.frozen.attention import Window
from helm_rllib.frozen.decoder import Decoder
from helm_rllib.frozen.layers import freeze_linear_layers
from helm_rllib.frozen.tokens import TokenTable

_IMPLEMENTATION = "helm_rllib_window"
_CHECKED_STEPS = 5
_MAX_POSITIONS = 8192

# (query [B, heads, W], key and value [B, key heads, W], cap on scores) -> [B, heads x W]; called once per layer
_Attend = Callable[[Tensor, Tensor, Tensor, float | None], Tensor]
_ATTEND: ContextVar[_Attend] = ContextVar("attend")


def _attention(_module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Any = None, **settings: Any) -> Any:
    scaling = settings.get("scaling") or query.shape[-1] ** -0.5
    attended = _ATTEND.get()(query[:, :, 0] * scaling, key[:, :, 0], value[:, :, 0], settings.get("softcap"))
    return attended.view(len(query), 1, query.shape[1], -1), None


def token_table(model: Any) -> TokenTable:
    """Through the embedding's own forward pass, which in Gemma has a scale."""
    embedding = model.get_input_embeddings()
    return TokenTable([(embedding(torch.arange(embedding.num_embeddings)), None)])


def keep_layers(model: Any, count: int) -> None:
    """The first `count`, in place."""
    if count == (every := model.config.num_hidden_layers):
        return
    stacks = [each for each in model.children() if isinstance(each, torch.nn.ModuleList) and len(each) == every]
    if len(stacks) != 1:
        raise ValueError("its layers are not one list, so they cannot be cut; remove memory.layers")
    del stacks[0][count:]


def _usable_positions(config: Any) -> int:
    """Those within which the model has one behaviour: past them, some rescale by the batch's longest sequence."""
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [getattr(config, key, None) for key in ("max_position_embeddings", "sliding_window")]
    return int(min(filter(None, [*limits, rope.get("original_max_position_embeddings"), _MAX_POSITIONS])))


class CausalModel(Decoder):
    """Each model is checked against its own forward pass as it loads, so one that works otherwise is refused."""

    uses_graphs = False  # the library's layers may read values back to the host

    def __init__(self, model: Any, precision: str, device: torch.device) -> None:
        config, tokens = model.config, token_table(model.eval().requires_grad_(False))
        start_id = config.eos_token_id if config.bos_token_id is None else config.bos_token_id
        if start_id is None:
            raise ValueError("its config names no start token (bos_token_id)")
        generator = torch.Generator().manual_seed(0)
        ids = torch.randint(len(tokens), (1 + _CHECKED_STEPS,), generator=generator)
        ids[0] = start_id[0] if isinstance(start_id, list) else start_id
        sample = tokens.rows(ids)
        model.set_attn_implementation("eager")
        expected = model(inputs_embeds=sample[None], use_cache=False).last_hidden_state[0, 1:]

        transformers.AttentionInterface.register(_IMPLEMENTATION, _attention)
        model.set_attn_implementation(_IMPLEMENTATION)
        keys, values = _start_of(model, sample[:1])
        if not keys or len({each.shape for each in (*keys, *values)}) > 1:
            raise ValueError(f"its type, {config.model_type}, has a kind of attention that we cannot cache")
        super().__init__(tokens, len(keys), keys[0].shape[0], keys[0].shape[-1])
        self.model, self.positions = model, _usable_positions(config)
        self.starts = [torch.cat(pair, dim=1) for pair in zip(keys, values, strict=True)]

        cache = self.new_cache(1, _CHECKED_STEPS)
        actual = torch.cat([self.step([x[None]], [torch.tensor([t])], [cache])[0] for t, x in enumerate(sample[1:])])
        if actual.shape != sample[1:].shape or not (actual - expected).norm() < 1e-3 * expected.norm():
            raise ValueError(f"its type, {config.model_type}, gives other outputs on a key/value cache than without")

        # The start token's activations are far larger than any other's, so its keys stay those of float32.
        model.set_input_embeddings(torch.nn.Embedding.from_pretrained(sample[:1]))  # frees the table
        if precision != "float32":
            freeze_linear_layers(model, precision, device)
        self.place_caches(precision, device)
        self.model, self.starts = model.to(device), [start.to(device) for start in self.starts]

    def _advance(self, x: Tensor, positions: Tensor, windows: Sequence[Window]) -> Tensor:
        layers, sizes = itertools.count(), [len(window.steps) for window in windows]

        def attend(query: Tensor, key: Tensor, value: Tensor, cap: float | None) -> Tensor:
            layer, grouped = next(layers), query.unflatten(1, (self.heads, -1))
            shares = zip(windows, grouped.split(sizes), key.split(sizes), value.split(sizes), strict=True)
            return torch.cat(
                [window.attend(layer, *share, start=self.starts[layer], cap=cap) for window, *share in shares]
            )

        return _forward(self.model, x, positions, attend)


def _forward(model: Any, x: Tensor, positions: Tensor, attend: _Attend) -> Tensor:
    mark = _ATTEND.set(attend)
    try:
        output = model(inputs_embeds=x[:, None], position_ids=positions[:, None], use_cache=False)
    finally:
        _ATTEND.reset(mark)
    hidden: Tensor = output.last_hidden_state[:, 0]
    return hidden


def _start_of(model: Any, start: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Each layer's key and value for the start token [1, D], which attends to itself alone."""
    keys, values = [], []

    def attend(query: Tensor, key: Tensor, value: Tensor, _cap: float | None) -> Tensor:
        keys.append(key[0, :, None].clone())
        values.append(value[0, :, None].clone())
        return value.repeat_interleave(query.shape[1] // value.shape[1], dim=1).flatten(1)

    _forward(model, start, torch.zeros(1, dtype=torch.int64), attend)
    return keys, values
