"""What every frozen language model offers: one step at a time, on a key/value cache."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.frozen.attention import Cache
from helm_rllib.frozen.cuda_graphs import RecordedStep
from helm_rllib.frozen.devices import sent_to
from helm_rllib.frozen.layers import FLOAT_TYPES
from helm_rllib.frozen.stage import Stage
from helm_rllib.frozen.tokens import TokenTable

_CACHE_TYPES = {**FLOAT_TYPES, "int8": torch.bfloat16}


class LanguageModel(nn.Module, abc.ABC):
    """A causal transformer that is fed embeddings. Each layer attends to the last M steps of an episode."""

    fingerprint: float
    uses_graphs = True  # on CUDA

    def __init__(self, tokens: TokenTable, layers: int, heads: int, head_width: int) -> None:
        """`heads` counts those of keys and values."""
        super().__init__()
        self.width, self.layers, self.heads, self.head_width = tokens.width, layers, heads, head_width
        self.place_caches("float32", torch.device("cpu"))
        self.token_mean, self.token_std = tokens.moments()
        self.stage = Stage(0)  # a server gives it room
        self.passes = 0  # through the layers, so far

    @staticmethod
    def check_settings(config: Mapping[str, Any], supported: Mapping[str, Any]) -> None:
        for key, value in supported.items():
            if config.get(key, value) != value:
                raise ValueError(f"its {key} is {config[key]!r}, and only {value!r} is supported")

    @property
    def max_length(self) -> int | None:
        """The longest window that the model can hold, if there is a limit."""
        return None

    @property
    def replays_graphs(self) -> bool:
        return self.device.type == "cuda" and self.uses_graphs

    def place_caches(self, precision: str, device: torch.device) -> None:
        self.device, self._cache_type = device, _CACHE_TYPES[precision]

    def cache_bytes(self, rows: int, length: int) -> int:
        per_step = 2 * self.layers * self.heads * self.head_width * self._cache_type.itemsize + 4 * self.width
        return rows * length * per_step

    def new_cache(self, rows: int, length: int) -> Cache:
        shape = self.layers, self.heads, rows, length, self.head_width
        keys = torch.zeros(shape, dtype=self._cache_type, device=self.device)
        return Cache(keys, torch.zeros_like(keys), torch.zeros(rows, length, self.width, device=self.device))

    def step(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> list[Tensor]:
        """Advance several caches. Per cache: inputs [B, D], and steps [B] on the host -> outputs [B, D].

        `steps` is each row's step number within its episode, so step 0 is a reset, and repeating a step changes
        nothing. The linear layers see all rows together, or with graphs as many as fit on the stage.
        """
        if not self.replays_graphs or any(cache.attention is not None for cache in caches):
            self.passes += 1
            sent = [sent_to(t, self.device) for t in steps]
            return list(self.advance(inputs, sent, caches).split([cache.rows for cache in caches]))
        outputs: dict[int, Tensor] = {}
        for group in self.stage.groups(caches):
            self.passes += 1
            x = torch.cat([inputs[index] for index in group])
            t = sent_to(torch.cat([steps[index] for index in group]), self.device)
            outputs.update(zip(group, self._replay_together(x, t, [caches[index] for index in group]), strict=True))
        return [outputs[index] for index in range(len(caches))]

    @abc.abstractmethod
    def advance(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> Tensor:
        """The part of `step` that runs on the device, and never looks at a value. -> [all rows, D]."""

    def _replay_together(self, x: Tensor, steps: Tensor, caches: Sequence[Cache]) -> Sequence[Tensor]:
        if len(caches) == 1:
            return [self._replay(x, steps, caches[0])]
        joint = self.stage.join(caches)
        spare = joint.rows - len(x)
        output = self._replay(nn.functional.pad(x, (0, 0, 0, spare)), nn.functional.pad(steps, (0, spare)), joint)
        self.stage.hand_back(joint, steps, caches)
        return output[: len(x)].split([cache.rows for cache in caches])

    def _replay(self, x: Tensor, steps: Tensor, cache: Cache) -> Tensor:
        if cache.graph is None:
            cache.graph = RecordedStep(lambda x, steps: self.advance([x], [steps], [cache]), x, steps)
        return cache.graph(x, steps)
