"""Reading weights without running code, and telling one set of weights from another."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor


def read_weights(paths: Iterable[Path]) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for path in paths:
        is_safe = path.suffix == ".safetensors"
        weights |= load_file(path) if is_safe else torch.load(path, map_location="cpu", weights_only=True)
    return weights


@contextlib.contextmanager
def seeded_initialisation(seed: int = 0) -> Iterator[None]:
    """Leaves torch's own generator as it was. Every `random:` model has seed 0, so that trials can share one copy."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def fingerprint(tensors: Iterable[Tensor]) -> float:
    """A checksum over the first values of each tensor, whatever their order.

    It is a float and not a hash, since seeded random weights may differ in their last bit between processors.
    """
    heads = (tensor.detach().flatten()[:1024].double() for tensor in tensors if tensor.is_floating_point())
    return sum(float(head @ torch.arange(1, len(head) + 1).double().cos()) for head in heads)


def same_fingerprint(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-3)
