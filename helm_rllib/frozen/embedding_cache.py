"""An exact, bounded cache of embeddings. On most MiniGrid tasks over 90% of frames repeat."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helm_rllib.errors import RunError

_CHUNK = 32
_ENTRY_OVERHEAD = 320  # bytes for a key, an array's header and a dictionary entry


def frame_key(frame: np.ndarray | str) -> bytes:
    """128 bits of SHA-256 over the shape and every pixel, or over a caption."""
    if isinstance(frame, str):
        return hashlib.sha256(b"text" + frame.encode(errors="surrogatepass")).digest()[:16]
    digest = hashlib.sha256(repr(frame.shape).encode())
    digest.update(np.ascontiguousarray(frame).data)
    return digest.digest()[:16]


class EmbeddingCache:
    """Holds at most `max_bytes`; the entry that was used longest ago goes first."""

    def __init__(self, encode: Callable[[Any], Tensor], max_bytes: int) -> None:
        self.encode, self._max_bytes, self._bytes = encode, max_bytes, 0
        self._entries: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self.encoded = 0

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: bytes) -> bool:
        return key in self._entries

    def embed_all(self, inputs: Sequence[np.ndarray | str]) -> np.ndarray:
        """[N, E], for any number of frames or captions."""
        keys, found = list(map(frame_key, inputs)), dict[bytes, np.ndarray]()
        by_key = dict(zip(keys, inputs, strict=True))
        for start in range(0, len(keys), _CHUNK):
            found |= self.embed(keys[start : start + _CHUNK], by_key)
        return np.stack([found[key] for key in keys])

    def embed(self, keys: Sequence[bytes], frames: Mapping[bytes, Any]) -> dict[bytes, np.ndarray]:
        """The embedding [E] for each key. `frames` needs to hold only the keys that are not cached."""
        found: dict[bytes, np.ndarray] = {}
        missing: dict[tuple[int, ...], list[bytes]] = {}
        for key in dict.fromkeys(keys):
            if key in self._entries:
                self._entries.move_to_end(key)
                found[key] = self._entries[key]
            else:
                missing.setdefault(getattr(frames[key], "shape", ()), []).append(key)
        for shape, group in missing.items():
            inputs = [frames[key] for key in group]
            embeddings = self.encode(torch.from_numpy(np.stack(inputs)) if shape else inputs).cpu().numpy()
            if not np.isfinite(embeddings).all():
                raise RunError("an encoder gave a value that is not finite; raise precision.encoder")
            for key, embedding in zip(group, embeddings, strict=True):
                found[key] = self._entries[key] = embedding.copy()  # a view would keep its whole batch alive
            self.encoded += len(group)
            self._bytes += embeddings.nbytes + _ENTRY_OVERHEAD * len(group)
        while self._bytes > self._max_bytes:
            self._bytes -= self._entries.popitem(last=False)[1].nbytes + _ENTRY_OVERHEAD
        return found
