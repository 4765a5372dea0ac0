"""From plain data to an `Experiment`, with errors in the user's terms."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from helm_rllib.config.schema import VARIANTS, Experiment, variant_of
from helm_rllib.errors import UserError, suggestion

Locate = Callable[[str], str]  # dotted key -> where the user wrote it

_BOUNDS = {
    "greater_than": ("above", "gt"),
    "greater_than_equal": ("at least", "ge"),
    "less_than": ("below", "lt"),
    "less_than_equal": ("at most", "le"),
}
_EXAMPLES = {
    "env.id": ", as in env: {id: MiniGrid-MemoryS11-v0}",
    "exploration.source_run": ": the folder of a run with exploration.method ld",
}
_EXPECTED = {
    "string_type": "it must be text",
    "string_too_short": "it must not be empty",
    "dict_type": "it must be a section of `key: value` lines",
    "bool_parsing": "it must be true or false",
    "bool_type": "it must be true or false",
}


def validate_experiment(data: Mapping[str, Any], locate: Locate) -> Experiment:
    sections = {name: _validate_variant(name, data[name], locate) for name in VARIANTS if name in data}
    return validate(Experiment, {**data, **sections, "env": data.get("env") or {}}, "", locate)


def _validate_variant(section: str, data: Any, locate: Locate) -> BaseModel:
    selector, variants = VARIANTS[section]
    data = {} if data is None else data
    if not isinstance(data, dict):
        raise UserError(
            f"{locate(section)}: {section} must be a section; write {section}: {{{selector}: {_short(data)}}}"
        )
    try:
        name, model = variant_of(section, data)
    except ValueError as error:
        key = f"{section}.{selector}"
        raise UserError(f"{locate(key)}: {key} is {_short(data[selector])}, but {error}") from None
    for key in data:
        owners = [other for other, variant in variants.items() if key in variant.model_fields]
        if owners and name not in owners:
            raise UserError(
                f"{locate(f'{section}.{key}')}: {section}.{key} does not apply to {section}.{selector} {name}; "
                f"remove it, or choose {' or '.join(owners)}"
            )
        if not owners:
            known = dict.fromkeys(field for variant in variants.values() for field in variant.model_fields)
            raise UserError(f"{locate(f'{section}.{key}')}: {_unknown_key(f'{section}.', str(key), list(known))}")
    return validate(model, {**data, selector: name}, f"{section}.", locate)


def validate(model: type[BaseModel], data: Any, prefix: str, locate: Locate) -> Any:
    """`model` built from `data`, or a `UserError` about the first thing that is wrong."""
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        # A misspelt key also leaves the right one missing; the misspelling is the more useful message.
        error = min(errors.errors(), key=lambda e: e["type"] != "extra_forbidden")
    parts = [str(part) for part in error["loc"]]
    key = prefix + ".".join(parts)
    kind, context = error["type"], error.get("ctx", {})
    if kind in ("extra_forbidden", "invalid_key"):
        owner: Any = model
        for part in parts[:-1]:
            owner = owner.model_fields[part].annotation
        message = _unknown_key(key.removesuffix(parts[-1]), parts[-1], list(owner.model_fields))
    elif kind == "missing":
        message = f"{key} is missing; add it" + _EXAMPLES.get(key, "")
    elif not parts or (kind == "value_error" and isinstance(error["input"], dict) and key == "resources"):
        message = str(context.get("error", error["msg"]))
    else:
        if kind in _BOUNDS:
            reason = f"it must be {_BOUNDS[kind][0]} {context[_BOUNDS[kind][1]]}"
        elif kind == "model_type":
            reason = _EXPECTED["dict_type"]
        else:
            reason = _EXPECTED.get(kind) or str(context.get("error", error["msg"]))
        message = f"{key} is {_short(error['input'])}, but {reason}"
    raise UserError(f"{locate(key)}: {message}")


def _unknown_key(prefix: str, key: str, known: list[str]) -> str:
    elsewhere = [path for path in all_keys() if path.rpartition(".")[2] == key.rpartition(".")[2]]
    if "." in key and prefix + key in elsewhere:
        return f"write {key} as a section: {key.partition('.')[0]}: {{{key.partition('.')[2]}: ...}}"
    advice = f"did you mean {' or '.join(elsewhere)}?" if elsewhere else suggestion(key, known, prefix)
    return f"unknown key {prefix}{key}; {advice}"


def all_keys() -> list[str]:
    """Every dotted key that some experiment can have."""
    return list(dict.fromkeys(_keys(Experiment, "")))


def _keys(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if not prefix and name in VARIANTS:
            for variant in VARIANTS[name][1].values():
                yield from _keys(variant, f"{name}.")
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _short(value: Any) -> str:
    text = "empty" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
