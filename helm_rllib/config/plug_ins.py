"""The classes behind an experiment's methods. Built-in ones and users' own are found in the same way.

An `Experiment` holds a plug-in's settings as plain data, so it can be pickled, saved and reported without the plug-in.
"""

import functools
import hashlib
import inspect
import logging
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from helm_rllib.config.modules import import_module, module_folder
from helm_rllib.errors import UserError, suggestion

Role = Literal["Bonus", "Core", "Encoder"]
Records = dict[str, dict[str, str | None]]  # by plug-in: its `folder`, and the `sha256` of its source

_NEEDS_ONE_OF = {"Bonus": ("scorer", "score"), "Core": ("step",), "Encoder": ("forward",)}


def is_plug_in(name: Any) -> bool:
    return isinstance(name, str) and ":" in name


def plug_in_name(text: str) -> str:
    module, _, name = (part.strip() for part in text.partition(":"))
    if not (name.isidentifier() and all(part.isidentifier() for part in module.split("."))) or module.endswith(".py"):
        raise ValueError("a class of your own is named my_module:MyClass, with no folder and no .py")
    if module == "__main__":
        raise ValueError("other processes cannot import __main__; move the class to a module of its own")
    return f"{module}:{name}"


def find_class(name: str, role: Role) -> Any:
    module_name, _, class_name = name.partition(":")
    module = sys.modules.get(module_name) or import_module(module_name, name)
    found = getattr(module, class_name, None)
    if not isinstance(found, type):
        own = [key for key, value in vars(module).items() if isinstance(value, type) and _base_of(value, role)]
        advice = suggestion(class_name, own) if own else f"it has no subclass of helm_rllib.extend.{role}"
        raise UserError(f"{name} is not a class in {getattr(module, '__file__', module_name)}; {advice}")
    if (base := _base_of(found, role)) is None:
        raise UserError(f"{name} must subclass helm_rllib.extend.{role}")
    if all(getattr(found, method) is getattr(base, method) for method in _NEEDS_ONE_OF[role]):
        raise UserError(f"{name} lacks a method; define {' or '.join(_NEEDS_ONE_OF[role])}")
    is_built_in = module_name.startswith("helm_rllib.")  # some of ours have no stride
    wanted = BaseModel if role == "Encoder" or is_built_in else base.Settings
    settings = getattr(found, "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, wanted)):
        raise UserError(f"{name}.Settings must subclass {role}.Settings")
    return found


def _base_of(kind: type, role: Role) -> Any:
    """By name, since the base classes need torch and experiments do not."""
    ours = (base for base in kind.__mro__[1:] if base.__module__.startswith("helm_rllib."))
    return next((base for base in ours if base.__name__ == role), None)


def plug_in_records(plug_ins: Mapping[str, Role]) -> Records:
    """What a run keeps, in order to find them again and to notice an edit."""
    return {
        name: {"folder": module_folder(name), "sha256": _source_hash(find_class(name, role))}
        for name, role in plug_ins.items()
    }


@functools.cache  # so that it stays the hash of the code that was imported
def _source_hash(kind: type) -> str:
    return hashlib.sha256(Path(inspect.getfile(kind)).read_bytes()).hexdigest()


def edited_plug_ins(before: Records, now: Records) -> list[str]:
    return [name for name in now if name in before and now[name]["sha256"] != before[name]["sha256"]]


def warn_of_edits(names: Iterable[str]) -> None:
    for name in names:
        logging.getLogger("helm_rllib").warning(
            "the source of %s differs from the one that this run began with, so its numbers may differ too", name
        )
