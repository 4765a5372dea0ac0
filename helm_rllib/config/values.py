"""Numbers and names as people type them."""

import functools
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Annotated, Any

from pydantic import BeforeValidator

from helm_rllib.errors import UserError, suggestion

DECIMAL = r"(?:\d[\d_]*+(?:\.[\d_]*+)?|\.\d[\d_]*+)"
_NUMBER = re.compile(rf"([-+]?{DECIMAL}(?:[eE][-+]?\d{{1,3}})?) ?([kKMB]?)")
_MULTIPLIERS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
COMMA_ADVICE = "write decimals with a point (0.99) and thousands with an underscore (400_000)"


class WrittenFloat(float):
    """A float that remembers how it was written, since 400.000 may mean 400 or 400,000."""

    text: str = ""


def _decimal(value: Any) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ValueError("it must be a number")
    if isinstance(value, Integral):
        return Decimal(int(value))
    if isinstance(value, Real):
        if not math.isfinite(value):
            raise ValueError("it must be finite")
        return Decimal(repr(float(value)))
    if re.search(r"\d,\s*+\d", value):
        raise ValueError(f"it has a comma; {COMMA_ADVICE}")
    match = _NUMBER.fullmatch(value.strip())
    if not match:
        raise ValueError("it must be a number, such as 0.99, 3e-4, 400_000, 400k or 2M")
    return Decimal(match[1].replace("_", "")) * _MULTIPLIERS[match[2]]


def parse_number(value: Any) -> float:
    number = float(_decimal(value))
    if not math.isfinite(number):
        raise ValueError("it must be finite")
    return number


def parse_count(value: Any) -> int:
    text = value.text if isinstance(value, WrittenFloat) else value
    if isinstance(text, str) and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text.strip()):
        raise ValueError(f"the point in {text} is ambiguous; write thousands with an underscore (400_000)")
    number = _decimal(value)
    if number != number.to_integral_value():
        raise ValueError("it must be a whole number")
    return int(number)


def as_written(value: Any) -> Any:
    """Plain data that comes back the same from a run's YAML. `1e3` is a whole number, as it has no point."""
    if isinstance(value, WrittenFloat) and "." not in value.text and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, Mapping):
        return {as_written(key): as_written(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(as_written, value))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Real):
        return value if isinstance(value, bool) else int(value) if isinstance(value, Integral) else float(value)
    if value is not None:
        raise ValueError("it may hold only numbers, text, booleans, lists, tuples and mappings")
    return None


def canonical(value: Any) -> str:
    """A text that is equal for equal settings. JSON would confuse 1 and "1" as keys, and cannot sort such keys."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{key!r}: {canonical(each)}" for key, each in value.items())) + "}"
    if isinstance(value, list | tuple):
        return ("({})" if isinstance(value, tuple) else "[{}]").format(", ".join(map(canonical, value)))
    return repr(value)


def match_name(value: Any, choices: tuple[str, ...]) -> str:
    """The choice that `value` spells, whatever its case, hyphens or underscores."""
    text = "none" if value is None or value is False else str(value)
    for choice in choices:
        if re.sub(r"[-_\s]", "", text.lower()) == choice.replace("_", ""):
            return choice
    raise ValueError(f"there is no such choice; {suggestion(text, choices)}")


def named_choice(what: str, text: str, choices: tuple[str, ...]) -> str:
    try:
        return match_name(text, choices)
    except ValueError as error:
        raise UserError(f"{what} is {text!r}, but {error}") from None


def device_name(text: str) -> str:
    return named_choice("the device", text, ("auto", "cpu", "cuda"))


def one_of(*choices: str) -> BeforeValidator:
    return BeforeValidator(functools.partial(match_name, choices=choices))


Number = Annotated[float, BeforeValidator(parse_number)]
Count = Annotated[int, BeforeValidator(parse_count)]
