"""The sections whose keys depend on a method, and the settings class that each method has."""

from collections.abc import Iterable, Mapping
from typing import Any

from helm_rllib.config import exploration, memory
from helm_rllib.config.algorithms import IMPALASettings, PPOSettings, R2D2Settings
from helm_rllib.config.fields import Variant
from helm_rllib.config.plug_ins import Role, find_class, is_plug_in, plug_in_name
from helm_rllib.config.values import match_name

# section -> (the key that picks a variant, the built-in variants); the first is the default
VARIANTS: dict[str, tuple[str, dict[str, type[Variant]]]] = {
    "algorithm": ("name", {"ppo": PPOSettings, "impala": IMPALASettings, "r2d2": R2D2Settings}),
    "memory": ("method", memory.METHODS),
    "exploration": ("method", exploration.METHODS),
}
# section -> (a plug-in's base class, the class that holds its settings as plain data)
OPEN_SECTIONS: dict[str, tuple[Role, type[Variant]]] = {
    "memory": ("Core", memory.PlugInCoreSettings),
    "exploration": ("Bonus", exploration.PlugInBonusSettings),
}


def names_a_plug_in(section: str, data: Mapping[str, Any]) -> bool:
    return section in OPEN_SECTIONS and is_plug_in(data.get("method"))


def variant_of(section: str, data: Mapping[str, Any]) -> tuple[str, type[Variant]]:
    """The name and the settings class of the variant that a section's data picks. It imports a plug-in."""
    selector, variants = VARIANTS[section]
    if names_a_plug_in(section, data):
        name = plug_in_name(data[selector])
        return name, find_class(name, OPEN_SECTIONS[section][0]).Settings
    name = match_name(data[selector], tuple(variants)) if selector in data else next(iter(variants))
    return name, variants[name]


def keys_of_variants(section: str, also: Iterable[type[Variant]] = ()) -> list[str]:
    """Every key that a built-in variant has, or one of `also`."""
    variants = (*VARIANTS[section][1].values(), *also)
    return list(dict.fromkeys(key for variant in variants for key in variant.model_fields))
