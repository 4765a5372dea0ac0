"""Checks on what a method gives, whose messages name its class."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from helm_rllib.errors import RunError, UserError, describe_failure


def _class_of(part: object) -> type:
    return part if isinstance(part, type) else type(part)


def is_plug_in(part: object) -> bool:
    return _class_of(part).__module__.partition(".")[0] != "helm_rllib"


def name_of(part: object) -> str:
    """As an experiment would name the class."""
    return f"{_class_of(part).__module__}:{_class_of(part).__qualname__}"


def fault(part: object, text: str) -> Exception:
    """A user's to mend if the class is theirs."""
    return (UserError if is_plug_in(part) else RunError)(f"{name_of(part)}{text}")


@contextlib.contextmanager
def blaming(part: object, method: str) -> Iterator[None]:
    """An error within becomes a message, if `part` is a plug-in."""
    try:
        yield
    except (UserError, RunError):
        raise
    except (Exception, SystemExit) as error:
        if not is_plug_in(part):
            raise
        raise fault(part, f".{method} failed: {describe_failure(error)}") from error


def require_array(part: object, method: str, value: Any, shape: Sequence[int], kind: type = Tensor) -> None:
    if not isinstance(value, kind):
        raise fault(part, f".{method} gave a {type(value).__name__}, but must give a {kind.__name__} of {list(shape)}")
    assert isinstance(value, Tensor | np.ndarray)
    if tuple(value.shape) != tuple(shape):
        raise fault(part, f".{method} gave the shape {list(value.shape)}, but must give {list(shape)}")
    if not (value.isfinite() if isinstance(value, Tensor) else np.isfinite(value)).all():
        raise fault(part, f".{method} gave NaN or infinity; check its arithmetic, or lower its learning rate")


def require_pair(part: object, method: str, value: Any, meaning: str) -> None:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise fault(part, f".{method} gave a {type(value).__name__}, but must give a pair: {meaning}")


def require_sizes(part: object, *names: str) -> None:
    for name in names:
        size = getattr(part, name, None)
        if not isinstance(size, int | np.integer) or size < 1:
            raise fault(part, f" has {name} = {size!r}; set self.{name} in __init__ to a whole number above 0")
