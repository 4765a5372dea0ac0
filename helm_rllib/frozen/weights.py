"""Reading weights without running code, and telling one set of weights from another."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor


class Weights(Mapping[str, Tensor]):
    """A tensor is read each time that it is asked for, so that a model need not be held twice as it loads."""

    def __init__(self, readers: Mapping[str, Callable[[], Tensor]], checksum: float | None = None) -> None:
        self._readers = readers
        self._checksum = checksum

    @classmethod
    def drawn(cls, draws: Mapping[str, Callable[[], Tensor]]) -> "Weights":
        """Random ones, from torch's global generator in this order. Each is drawn again from the same state."""
        readers: dict[str, Callable[[], Tensor]] = {}
        checksum = 0.0
        for name, draw in draws.items():
            readers[name] = functools.partial(_draw_again, torch.get_rng_state(), draw)
            checksum += fingerprint([draw()])
        return cls(readers, checksum)

    @classmethod
    def held(cls, tensors: Mapping[str, Tensor]) -> "Weights":
        return cls({name: tensor.detach for name, tensor in tensors.items()})

    def __getitem__(self, name: str) -> Tensor:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def fingerprint(self) -> float:
        return fingerprint(self.values()) if self._checksum is None else self._checksum

    def without_prefix(self, prefix: str) -> "Weights":
        return Weights({name.removeprefix(prefix): read for name, read in self._readers.items()})

    def under(self, prefix: str) -> "Weights":
        """Only those that have the prefix, and without it."""
        readers = {name: read for name, read in self._readers.items() if name.startswith(prefix)}
        return Weights(readers).without_prefix(prefix)


def read_weights(paths: Iterable[Path]) -> dict[str, Tensor]:
    """All at once. Those of safetensors stay in their file, of which the system holds only the pages in use."""
    weights: dict[str, Tensor] = {}
    for path in paths:
        is_safe = path.suffix == ".safetensors"
        weights |= load_file(path) if is_safe else torch.load(path, map_location="cpu", weights_only=True)
    return weights


def open_weights(paths: Iterable[Path]) -> Weights:
    """For a loader that keeps few tensors at a time, since each maps its whole file. A torch file is read at once."""
    readers: dict[str, Callable[[], Tensor]] = {}
    for path in paths:
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                names = file.keys()
            readers |= {name: functools.partial(_read_tensor, path, name) for name in names}
        else:
            readers |= {name: tensor.detach for name, tensor in read_weights([path]).items()}
    return Weights(readers)


def _draw_again(state: Tensor, draw: Callable[[], Tensor]) -> Tensor:
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(state)
        return draw()


def _read_tensor(path: Path, name: str) -> Tensor:
    with safe_open(path, "pt") as file:
        tensor: Tensor = file.get_tensor(name)
    return tensor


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
