"""Dotted overrides, as `--set memory.length=32` and a sweep's grid give them."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from helm_rllib.config.variants import VARIANTS, keys_of_variants, variant_of
from helm_rllib.config.yaml_reader import MAX_DEPTH, read_text
from helm_rllib.errors import UserError

# What a section keeps when its method changes. Tuning does not carry over: P2's bonus scales span 3e-7 to 0.1.
_KEPT_ACROSS_METHODS = ("image_encoder", "text_encoder", "language_model", "image_size", "length")
_FREE_FORM = ("env.kwargs", "env.reset_options", "resources.pool.node_resources")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE pairs of the command line; each value is YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise UserError(f"--set {assignment!r} is not KEY=VALUE; write, for example, --set memory.length=32")
        if key in overrides:
            raise UserError(f"--set gives {key} twice; keep one")
        overrides[key] = read_text(text, f"--set {key}").data
    return overrides


def flatten(overrides: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"memory": {"length": 8}} as {"memory.length": 8}. A mapping whose keys are the user's is left as it is."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        path = f"{prefix}{key}"
        if path.count(".") >= MAX_DEPTH:
            raise UserError(f"the key {path[:60]} nests deeper than the limit of {MAX_DEPTH} levels")
        is_section = isinstance(value, Mapping) and value and not path.startswith(_FREE_FORM)
        for leaf, leaf_value in (flatten(value, f"{path}.") if is_section else {path: value}).items():
            if leaf in flat:
                raise UserError(f"{leaf} is set twice; keep one")
            flat[leaf] = leaf_value
    return flat


def apply_overrides(data: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = copy.deepcopy(dict(data))
    flat = flatten(overrides)
    for section, (selector, _) in VARIANTS.items():
        if f"{section}.{selector}" in flat and isinstance(result.get(section), dict):
            result[section] = _switch_variant(section, result[section], flat[f"{section}.{selector}"])
    for section in ("policy", "exploration"):
        own, encoder = result.get(section), flat.get(f"{section}.encoder")
        if isinstance(own, dict) and encoder and own.get("encoder", encoder) != encoder:
            result[section] = {key: value for key, value in own.items() if key != "encoder_settings"}
    for key in sorted(flat, key=lambda key: key.count(".")):
        *parents, leaf = key.split(".")
        node = result
        for depth, parent in enumerate(parents, start=1):
            if node.get(parent) is None:
                node[parent] = {}
            if not isinstance(node[parent], dict):
                raise UserError(f"cannot set {key}, since {'.'.join(parents[:depth])} is not a section")
            # A copy, since a YAML alias may have put the same mapping in two sections.
            node[parent] = dict(node[parent])
            node = node[parent]
        node[leaf] = copy.deepcopy(flat[key])
    return result


def _switch_variant(section: str, data: dict[str, Any], choice: Any) -> dict[str, Any]:
    try:
        old_name, old = variant_of(section, data)
        new_name, new = variant_of(section, {VARIANTS[section][0]: choice})
    except ValueError:
        return data  # validation reports the wrong name, with its place
    # A section that names no variant and is not valid as the default one was written for the variant to come.
    if new_name == old_name or (VARIANTS[section][0] not in data and data.keys() - old.model_fields.keys()):
        return data
    every_key = keys_of_variants(section, also=[old])
    # A key that no variant has stays, so that a misspelling in the file is still reported.
    return {
        key: value
        for key, value in data.items()
        if key not in every_key or (key in _KEPT_ACROSS_METHODS and key in new.model_fields)
    }
