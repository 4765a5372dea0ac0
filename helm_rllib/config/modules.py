"""Users' own modules, which an experiment names as `my_module:Name`: finding them, in this process and in others."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

from helm_rllib.errors import UserError, describe_failure
from helm_rllib.uploads import within_upload

# The newest first.
_OF_RUNS: list[str] = []
_OF_FILES: list[str] = []
_ON_THE_PATH: list[str] = []


def look_in(*folders: str | None) -> None:
    """A run found its modules there. Folders join `sys.path` only once a user's module is imported."""
    _OF_RUNS[:] = dict.fromkeys([*filter(None, folders), *_OF_RUNS])


def look_beside(file: Path) -> None:
    """An experiment's or a sweep's."""
    _OF_FILES[:] = dict.fromkeys([os.path.abspath(file.parent), *_OF_FILES])


def import_module(module: str, named_by: str) -> ModuleType:
    # All of these come after what is installed, so that a stray file cannot shadow a library.
    others = [path for path in sys.path if path not in _ON_THE_PATH]
    folders = list(dict.fromkeys([*_OF_RUNS, os.getcwd(), *_OF_FILES]))
    _ON_THE_PATH[:] = (path for path in folders if path not in others)
    sys.path[:] = others + _ON_THE_PATH
    importlib.invalidate_caches()
    try:
        _prefer_the_users_package(module, folders)
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            cause = f"{error}; put {module}.py in the current folder or beside the experiment's file, or install it"
        else:
            cause = describe_failure(error)
        raise UserError(f"cannot import {module}, which {named_by} names: {cause}") from error


def _prefer_the_users_package(module: str, folders: list[str]) -> None:
    """Some libraries install a package with a common name, such as `tests` or `envs`, which would hide the user's."""
    package, *rest = module.split(".")
    if not rest or package in sys.modules:
        return
    for folder in folders:
        path = Path(folder, package, *rest)
        if path.with_suffix(".py").is_file() or (path / "__init__.py").is_file():
            sys.path.insert(0, folder)
            try:
                importlib.import_module(package)
            finally:
                sys.path.remove(folder)
            return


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


def moved_with(run: Path, path: Path) -> Path:
    """`path`, or if it is gone, the longest end of it that lies in a folder above `run`: its project was renamed.

    What a job had uploaded is looked for in the current folder first, which is the project or its new upload.
    """
    place = within_upload(path)
    here = Path(place).absolute() if place and os.path.exists(place) else None
    if here and (within_upload(here) or not os.path.exists(path)):  # an old upload may linger on this node alone
        return here
    if os.path.exists(path):
        return path
    ends = (Path(*path.parts[start:]) for start in range(1, len(path.parts)))
    return next((above / end for end in ends for above in run.resolve().parents if os.path.exists(above / end)), path)


def moved_module_folder(run: Path, name: str, folder: str | None) -> str | None:
    """Where the module of `my_module:Name` lies now, which a run had found in `folder`."""
    if folder is None or os.path.exists(folder):
        return folder
    top = name.rpartition(":")[0].partition(".")[0]
    places = (moved_with(run, Path(folder, file)) for file in (f"{top}.py", top))
    return next((str(place.parent) for place in places if place.exists()), folder)
