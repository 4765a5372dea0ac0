"""Experiments from files and packaged names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from helm_rllib.config.overrides import apply_overrides, flatten
from helm_rllib.config.schema import Experiment
from helm_rllib.config.validation import validate_experiment
from helm_rllib.config.yaml_reader import Document, read_file, to_yaml
from helm_rllib.errors import UserError, suggestion

_PACKAGED = Path(__file__).parents[1] / "experiments"
_MODEL_KEYS = ("image_encoder", "language_model")

ExperimentLike = Experiment | str | os.PathLike[str]


def load_experiment(experiment: ExperimentLike, overrides: Mapping[str, Any] | None = None) -> Experiment:
    """Read a YAML file or a packaged experiment, and apply dotted overrides such as {"memory.length": 32}.

    Raises:
        ValueError: with the cause and the fix, if the experiment is not valid.
    """
    return resolve(read_experiment(experiment), overrides or {})


def read_experiment(experiment: ExperimentLike, folder: Path = Path()) -> Document:
    """The experiment as it was written. A relative file name starts from `folder`."""
    if isinstance(experiment, Experiment):
        return Document(experiment.model_dump(), "the experiment")
    path = _find(os.fspath(experiment), folder)
    document = read_file(path)
    if not isinstance(document.data, dict):
        raise UserError(f"{path} holds no `key: value` lines; `helm-rllib show quickstart` prints an example")
    if "grid" in document.data:
        raise UserError(f"{path} is a sweep, since it has a grid; run it with `helm-rllib sweep`")
    _anchor_model_folders(document.data, path.parent)
    return document


def resolve(document: Document, overrides: Mapping[str, Any], overrides_source: str = "override") -> Experiment:
    overridden = flatten(overrides)
    data = apply_overrides(document.data, overrides)
    _anchor_model_folders(data, Path())

    def locate(key: str) -> str:
        is_override = any(f"{other}.".startswith(f"{key}.") for other in overridden)
        return (
            overrides_source
            if is_override and (key in overridden or key not in document.lines)
            else document.where(key)
        )

    return validate_experiment(data, locate)


def experiment_yaml(experiment: Experiment) -> str:
    return to_yaml(experiment.model_dump())


def packaged_experiments() -> dict[str, str]:
    """Each packaged name with its summary, which is the first line of its file."""
    return {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for path in sorted(_PACKAGED.glob("*.yaml"))
    }


def _find(name: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(name)
    is_folder = os.path.isdir(path)
    if os.path.exists(path) and not is_folder:
        return path
    packaged = packaged_experiments()
    if name in packaged:
        return _PACKAGED / f"{name}.yaml"
    if is_folder:
        raise UserError(f"{path} is a folder; give a YAML file, such as a run's config.yaml")
    raise UserError(f"{name!r} is neither a file nor a packaged experiment; {suggestion(name, packaged)}")


def _anchor_model_folders(data: dict[str, Any], folder: Path) -> None:
    """Make model folders absolute, so that a run opens from anywhere."""
    for section in (data.get("memory"), data.get("exploration")):
        for key in _MODEL_KEYS:
            if isinstance(section, dict) and isinstance(name := section.get(key), str) and name.strip():
                prefix = "random:" if name.startswith("random:") else ""
                path = folder / os.path.expanduser(name.removeprefix(prefix))
                if os.path.isdir(path):
                    section[key] = prefix + str(path.resolve())
