"""Users' own modules, which an experiment names as `my_module:Name`: finding them, in this process and in others."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

from helm_rllib.errors import UserError, describe_failure

_FOLDERS: dict[str, None] = {}  # in the order in which they were added


def look_in(*folders: str | os.PathLike[str] | None) -> None:
    """Modules may lie there. The folders join `sys.path` only once a user's module is imported."""
    _FOLDERS.update(dict.fromkeys(os.path.abspath(folder) for folder in folders if folder))


def import_module(module: str, named_by: str) -> ModuleType:
    # Known folders come before the current one, and both after what is installed, so that a stray file cannot shadow
    # a library.
    sys.path.extend(path for path in dict.fromkeys((*reversed(_FOLDERS), os.getcwd())) if path not in sys.path)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(module)
    except Exception as error:  # the user's module may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            cause = f"{error}; put {module}.py in the current folder or beside the experiment's file, or install it"
        else:
            cause = describe_failure(error)
        raise UserError(f"cannot import {module}, which {named_by} names: {cause}") from error


def module_path(name: str) -> Path | None:
    """The file or package that was imported for `my_module:Name`, unless it is an installed one."""
    top = sys.modules.get(name.rpartition(":")[0].partition(".")[0])
    if top is None:
        return None
    path = Path(next(iter(top.__path__)) if hasattr(top, "__path__") else top.__file__ or "").resolve()
    return None if {"site-packages", "dist-packages"} & set(path.parts) else path


def module_folder(name: str) -> str | None:
    """What `look_in` needs in order to find that module again."""
    path = module_path(name)
    return str(path.parent) if path else None
