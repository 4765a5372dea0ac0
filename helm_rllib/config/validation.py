"""From plain data to an `Experiment`, with errors in the user's terms."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast, get_args

from pydantic import BaseModel, ValidationError

from helm_rllib.config.fields import ENCODERS, Variant
from helm_rllib.config.plug_ins import Role, find_class, is_plug_in
from helm_rllib.config.schema import Experiment
from helm_rllib.config.variants import OPEN_SECTIONS, VARIANTS, keys_of_variants, names_a_plug_in, variant_of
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


def validate_experiment(data: Mapping[str, Any], locate: Locate, imports: bool = True) -> Experiment:
    """Without `imports`, the settings of plug-ins are taken as they stand. That suits data that we wrote."""
    sections = {name: _validate_variant(name, data[name], locate, imports) for name in VARIANTS if name in data}
    experiment: Experiment = validate(Experiment, {**data, **sections, "env": data.get("env") or {}}, "", locate)
    if experiment.is_grounded:  # written out, so that it stays true when a run's budget is raised
        policy = experiment.policy.model_copy(update={"grounding_steps": experiment.grounding_steps})
        experiment = experiment.model_copy(update={"policy": policy})
    return _with_encoder_settings(experiment, locate) if imports else experiment


def _with_encoder_settings(experiment: Experiment, locate: Locate) -> Experiment:
    """Checked by the encoder's own class, and with its defaults filled in."""
    for name in ("policy", "exploration"):
        section = getattr(experiment, name)
        if "encoder_settings" not in type(section).model_fields:
            continue
        key = f"{name}.encoder_settings"
        if is_plug_in(section.encoder):
            settings = encoder_class(section.encoder, section.encoder_settings, f"{key}.", locate)[1]
            filled = section.model_copy(update={"encoder_settings": _plain(settings, section.encoder)})
            experiment = experiment.model_copy(update={name: filled})
        elif section.encoder_settings:
            raise UserError(f"{locate(key)}: {key} is for an encoder of your own, and {section.encoder} has none")
    return experiment


def encoder_class(
    name: str, settings: Mapping[str, Any], prefix: str = "encoder_settings.", locate: Locate = lambda _: "the run"
) -> tuple[Any, Any]:
    """The class of a built-in encoder or a user's, and its own validated settings."""
    kind = find_class(ENCODERS.get(name, name), "Encoder")
    return kind, _own_settings(name, kind.Settings, settings, prefix, locate)


def method_class(section: str, settings: Any) -> tuple[Any, Any]:
    """The class of a bonus or of a trained memory, and its own validated settings."""
    role: Role = OPEN_SECTIONS[section][0]
    if not is_plug_in(settings.method):
        return find_class(settings.implementation, role), settings
    kind = find_class(settings.method, role)
    return kind, _own_settings(
        settings.method, kind.Settings, settings.model_dump(), f"{section}.", lambda _: "the run"
    )


def info_entry(experiment: Experiment) -> str | None:
    """The entry of the env's `info` that the bonus reads."""
    settings = experiment.exploration
    if is_plug_in(settings.method):
        settings = method_class("exploration", settings)[1]
    embeds_captions_alone = settings.reads == "caption" and not getattr(settings, "image_encoder", None)
    if getattr(settings, "text_encoder", None) and not embeds_captions_alone:
        raise UserError(f'{settings.method} has a text_encoder, so it needs reads = "caption" and no image_encoder')
    return settings.reads


def _own_settings(name: str, model: type[BaseModel], data: Mapping[str, Any], prefix: str, locate: Locate) -> Any:
    for key in data:
        if key not in model.model_fields:
            advice = suggestion(str(key), model.model_fields, prefix) if model.model_fields else "it has no settings"
            raise UserError(f"{locate(f'{prefix}{key}')}: {prefix}{key} is no setting of {name}; {advice}")
    return validate(model, data, prefix, lambda key: f"{locate(key)}, for {name}")


def _plain(settings: BaseModel, name: str) -> dict[str, Any]:
    try:
        return settings.model_dump(mode="json")
    except ValueError as error:
        raise UserError(f"the settings of {name} must be numbers, text, lists or mappings ({error})") from None


def _validate_variant(section: str, data: Any, locate: Locate, imports: bool) -> Variant:
    selector = VARIANTS[section][0]
    data = {} if data is None else data
    if not isinstance(data, dict):
        raise UserError(
            f"{locate(section)}: {section} must be a section; write {section}: {{{selector}: {_short(data)}}}"
        )
    if names_a_plug_in(section, data) and not imports:
        return cast(Variant, validate(OPEN_SECTIONS[section][1], data, f"{section}.", locate))
    try:
        name, model = variant_of(section, data)
    except UserError as error:
        raise UserError(f"{locate(f'{section}.{selector}')}: {error}") from error
    except ValueError as error:
        key = f"{section}.{selector}"
        raise UserError(f"{locate(key)}: {key} is {_short(data[selector])}, but {error}") from None
    data = {**data, selector: name}
    if names_a_plug_in(section, data):
        data = _plain(_own_settings(name, model, data, f"{section}.", locate), name)
        model = OPEN_SECTIONS[section][1]
    else:
        _refuse_foreign_keys(section, name, data, locate)
    return cast(Variant, validate(model, data, f"{section}.", locate))


def _refuse_foreign_keys(section: str, name: str, data: Mapping[str, Any], locate: Locate) -> None:
    selector, variants = VARIANTS[section]
    for key in data:
        owners = [other for other, variant in variants.items() if key in variant.model_fields]
        where = locate(f"{section}.{key}")
        if not owners:
            raise UserError(f"{where}: {_unknown_key(f'{section}.', str(key), keys_of_variants(section))}")
        if name not in owners:
            raise UserError(
                f"{where}: {section}.{key} does not apply to {section}.{selector} {name}; "
                f"remove it, or choose {' or '.join(owners)}"
            )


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
            owner = get_args(owner)[0] if part.isdigit() else owner.model_fields[part].annotation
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
