"""Frozen text encoders: texts in, one embedding per text out."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_CHUNK = 256


class TextEncoder(nn.Module):
    """`encode(network, texts, device)` handles one chunk. `pooling` says how tokens become one embedding."""

    def __init__(
        self,
        network: nn.Module,
        encode: Callable[[Any, list[str], torch.device], Tensor],
        pooling: str,
        fingerprint: float,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False).to(device)
        self.pooling, self.fingerprint, self.device, self._encode = pooling, fingerprint, device, encode
        self.width = self(["a"]).shape[1]

    @torch.no_grad()
    def forward(self, texts: Sequence[str]) -> Tensor:
        """-> float32 [B, E]."""
        chunks = (list(texts[start : start + _CHUNK]) for start in range(0, len(texts), _CHUNK))
        return torch.cat([self._encode(self.network, chunk, self.device).float() for chunk in chunks])
