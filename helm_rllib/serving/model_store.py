"""The models that one server has loaded: one copy of each, with one embedding cache per encoder."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from helm_rllib.frozen.devices import release_freed_memory
from helm_rllib.frozen.embedding_cache import EmbeddingCache
from helm_rllib.frozen.images import ImageEncoder, grey_pixels
from helm_rllib.frozen.language import LanguageModel
from helm_rllib.frozen.loading import load_image_encoder, load_language_model, load_text_encoder, load_token_table
from helm_rllib.frozen.sources import Source, cannot_load, locate
from helm_rllib.frozen.stage import Stage
from helm_rllib.frozen.student import Student
from helm_rllib.frozen.texts import TextEncoder
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.memory.alignment import MAPPINGS, fit_mapping
from helm_rllib.memory.word_pairs import embed_pairs, shared_words
from helm_rllib.serving.protocol import PIXELS, VECTOR, ModelInfo, ModelSpec

_Model = TypeVar("_Model")


@dataclass
class _Entry:
    model: EmbeddingCache | LanguageModel
    info: ModelInfo
    size: int
    tokens: TokenTable | None = None  # of a language model, once a client attends to them
    alignments: dict[tuple[ModelSpec, str], np.ndarray] = field(default_factory=dict)  # of a text encoder


def _bytes_of(module: nn.Module) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in (*module.parameters(), *module.buffers()))


class ModelStore:
    """`make_room(bytes, what)` is called before each load, and raises if they do not fit."""

    def __init__(
        self, device: torch.device, cache_bytes: int, stage_bytes: int, make_room: Callable[[int, str], None]
    ) -> None:
        self._device = device
        self._cache_bytes = cache_bytes
        self._stage = Stage(stage_bytes)
        self._make_room = make_room
        self._entries: dict[ModelSpec, _Entry] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def size(self, specs: Collection[ModelSpec] | None = None) -> int:
        return sum(entry.size for spec, entry in self._entries.items() if specs is None or spec in specs)

    def keep_only(self, specs: Collection[ModelSpec]) -> None:
        self._entries = {spec: entry for spec, entry in self._entries.items() if spec in specs}

    def info(self, spec: ModelSpec) -> ModelInfo:
        return self._entries[spec].info

    def encoder(self, spec: ModelSpec) -> EmbeddingCache:
        if spec in (PIXELS, VECTOR) and spec not in self._entries:
            self._make_room(self._cache_bytes, f"the cache of {spec.name}")
            cache = EmbeddingCache(grey_pixels if spec == PIXELS else torch.clone, self._cache_bytes)
            self._entries[spec] = _Entry(cache, ModelInfo(0, 0.0, "cpu"), self._cache_bytes)
        if spec not in self._entries:
            encoder: ImageEncoder | TextEncoder | Student
            if spec.weights:
                self._make_room(sum(array.nbytes for array in spec.weights.values()), f"the model {spec.name}")
                encoder, side = Student.of(spec.weights, self._device), spec.image_size
            elif spec.use == "text":
                encoder, side = load_text_encoder(self._source(spec), self._device), None
            else:
                encoder = load_image_encoder(self._source(spec), spec.image_size, spec.precision, self._device)
                side = encoder.preprocessing.size
            info = ModelInfo(encoder.width, encoder.fingerprint, self._device.type, side)
            cache = EmbeddingCache(encoder, self._cache_bytes)
            self._entries[spec] = _Entry(cache, info, _bytes_of(encoder) + self._cache_bytes)
            release_freed_memory()
        return _expect(self._entries[spec], spec, EmbeddingCache)

    def language_model(self, spec: ModelSpec) -> LanguageModel:
        if spec not in self._entries:
            model = load_language_model(self._source(spec), spec.precision, self._device, spec.layers)
            model.stage = self._stage.twin()
            tokens = model.token_mean.numpy(), model.token_std.numpy()
            info = ModelInfo(model.width, model.fingerprint, self._device.type, None, model.layers, *tokens)
            self._entries[spec] = _Entry(model, info, _bytes_of(model))
            release_freed_memory()
        return _expect(self._entries[spec], spec, LanguageModel)  # type: ignore[type-abstract]

    def tokens(self, spec: ModelSpec) -> TokenTable:
        """Those of a loaded language model. They are kept from now on."""
        entry = self._entries[spec]
        if entry.tokens is None:
            tokens = self._token_table(spec)
            entry.tokens, entry.size = tokens.to(self._device), entry.size + tokens.nbytes
        return entry.tokens

    def alignment(self, text: ModelSpec, language: ModelSpec, mapping: str) -> np.ndarray:
        """The map [E, D] between two loaded models. It takes minutes on a CPU, so a sweep's trials share it."""
        known = self._entries[text].alignments
        if (language, mapping) not in known:
            source = locate(language.name, language.revision, "vocabulary")
            words = shared_words(locate(text.name, text.revision, text.use), source)
            pairs = embed_pairs(words, self.encoder(text).encode, self._token_table(language))
            known[language, mapping] = fit_mapping(MAPPINGS[mapping], pairs.encoded, pairs.tokens).numpy()
        return known[language, mapping]

    def _token_table(self, spec: ModelSpec) -> TokenTable:
        tokens = load_token_table(locate(spec.name, spec.revision, spec.use))
        self._make_room(tokens.nbytes, f"the token embeddings of {spec.name}")
        return tokens

    def _source(self, spec: ModelSpec) -> Source:
        source = locate(spec.name, spec.revision, spec.use)
        self._make_room(source.expected_bytes, f"the model {spec.name}")
        return source


def _expect(entry: _Entry, spec: ModelSpec, kind: type[_Model]) -> _Model:
    if not isinstance(entry.model, kind):
        raise cannot_load(spec.name, "it cannot be both an image encoder and a language model")
    return entry.model
