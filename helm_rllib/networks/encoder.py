"""The base class of trainable encoders, and how one is built and run."""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from helm_rllib.config.fields import Section
from helm_rllib.config.validation import encoder_class
from helm_rllib.faults import blaming, fault, is_plug_in, require_array, require_sizes
from helm_rllib.networks.distinct import on_rows
from helm_rllib.specs import Entry


class Encoder(nn.Module):
    """A network from one entry of the observation to `features` numbers. Set `self.features` in `__init__`."""

    Settings: ClassVar[Any] = Section
    features: int
    # True promises that a row's output depends on that row alone, so equal frames are encoded once. BatchNorm and
    # dropout break that promise.
    is_rowwise: ClassVar[bool] = False

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__()
        self.settings = settings
        self.entry = entry

    def forward(self, x: Tensor) -> Tensor:
        """[N, *entry.shape] -> [N, features]. Images are uint8 [N, H, W, C]."""
        raise NotImplementedError


def build_encoder(name: str, settings: Mapping[str, Any], entry: Entry) -> Encoder:
    kind, own_settings = encoder_class(name, settings)
    with blaming(kind, "__init__"):
        encoder: Encoder = kind(own_settings, entry)
    require_sizes(encoder, "features")
    return encoder


def encode(encoder: Encoder, x: Tensor) -> Tensor:
    """`encoder(x)`. A plug-in's answer is checked; ours are not, since on a GPU each check is a wait."""
    if not is_plug_in(encoder):
        return torch.as_tensor(encoder(x))
    with blaming(encoder, "forward"):
        features: Tensor = encoder(x)
    require_array(encoder, "forward", features, (len(x), encoder.features))
    if features.dtype != torch.float32:
        raise fault(encoder, f".forward gave {features.dtype}, but must give torch.float32")
    return features


def encode_rows(encoder: Encoder, table: Tensor, rows: Tensor) -> Tensor:
    """`encoder(table[rows])`."""
    if encoder.is_rowwise:
        return on_rows(lambda x: encode(encoder, x), table, rows)
    return encode(encoder, table.index_select(0, rows))


class Encoded(nn.Sequential):
    """An encoder, and then further layers."""

    def forward(self, x: Tensor) -> Tensor:
        encoder, *layers = self
        x = encode(cast(Encoder, encoder), x)
        for layer in layers:
            x = layer(x)
        return x

    def on_rows(self, table: Tensor, rows: Tensor) -> Tensor:
        """`self(table[rows])`."""
        return on_rows(self, table, rows) if self[0].is_rowwise else torch.as_tensor(self(table.index_select(0, rows)))


def initialised(layer: nn.Linear | nn.Conv2d, gain: float = 2**0.5, xavier: bool = False) -> nn.Module:
    (nn.init.xavier_uniform_ if xavier else nn.init.orthogonal_)(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def with_head(encoder: Encoder, outputs: int) -> Encoded:
    hidden = initialised(nn.Linear(encoder.features, 256))
    return Encoded(encoder, hidden, nn.ReLU(), initialised(nn.Linear(256, outputs)))
