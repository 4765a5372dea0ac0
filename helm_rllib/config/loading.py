"""Experiments from files and packaged names."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from helm_rllib.config.exploration_paper import exploration_paper_experiment, exploration_paper_summaries
from helm_rllib.config.former_quickstart import FORMER, former_keys
from helm_rllib.config.memory_paper import memory_paper_experiment, memory_paper_summaries
from helm_rllib.config.modules import look_beside, moved_with
from helm_rllib.config.overrides import apply_overrides, flatten
from helm_rllib.config.schema import MODEL_KEYS, Experiment, without_prefixes
from helm_rllib.config.validation import validate_experiment
from helm_rllib.config.yaml_reader import Document, read_file, to_yaml
from helm_rllib.errors import UserError, suggestion

_PACKAGED = Path(__file__).parents[1] / "experiments"
_FOLDER_KEYS = (*MODEL_KEYS, ("exploration", "source_run"))

ExperimentLike = Experiment | Mapping[str, Any] | str | os.PathLike[str]


class _PaperTask(Document):
    """A packaged experiment whose settings depend on the method. Its `source` is its name."""


def _paper_task(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    return (memory_paper_experiment if name in memory_paper_summaries() else exploration_paper_experiment)(
        name, flatten(overrides)
    )


def load_experiment(experiment: ExperimentLike, overrides: Mapping[str, Any] | None = None) -> Experiment:
    """Read a YAML file, a packaged name or a dict, and apply dotted overrides such as {"memory.length": 32}.

    Raises:
        ValueError: with the cause and the fix, if the experiment is not valid.
    """
    return resolve(read_experiment(experiment), overrides or {})


def read_experiment(experiment: ExperimentLike, folder: Path = Path()) -> Document:
    """The experiment as it was written. A relative file name starts from `folder`."""
    if isinstance(experiment, Experiment):
        return Document(experiment.model_dump(), "the experiment")
    if isinstance(experiment, Mapping):
        return Document(dict(experiment), "the experiment")
    name = os.fspath(experiment)
    if name in memory_paper_summaries() | exploration_paper_summaries() and not os.path.isfile(folder / name):
        return _PaperTask(_paper_task(name, {}), name)
    path = _find(name, folder)
    document = read_file(path)
    if not isinstance(document.data, dict):
        raise UserError(f"{path} holds no `key: value` lines; `helm-rllib show quickstart` prints an example")
    if "grid" in document.data:
        raise UserError(f"{path} is a sweep, since it has a grid; run it with `helm-rllib sweep`")
    look_beside(path)
    return replace(document, data=anchor_model_folders(document.data, path.parent))


def base_for(document: Document, overrides: Mapping[str, Any]) -> Document:
    """The document, unless it is `quickstart` and the dotted overrides are for its former self."""
    if document.source != str(_PACKAGED / "quickstart.yaml") or not (keys := former_keys(overrides)):
        return document
    logging.getLogger("helm_rllib").warning(
        "quickstart runs CLIP and novelty, which do not take this %s, so this is %s: DINOv2 and lse_ngu",
        keys[0],
        FORMER,
    )
    return read_file(_PACKAGED / f"{FORMER}.yaml")


def overridden_data(document: Document, overrides: Mapping[str, Any]) -> dict[str, Any]:
    data = _paper_task(document.source, overrides) if isinstance(document, _PaperTask) else document.data
    return apply_overrides(data, overrides)


def resolve(document: Document, overrides: Mapping[str, Any], overrides_source: str = "override") -> Experiment:
    overridden = flatten(overrides)
    document = base_for(document, overridden)
    data = anchor_model_folders(overridden_data(document, overrides), Path())

    def locate(key: str) -> str:
        is_override = any(f"{other}.".startswith(f"{key}.") for other in overridden)
        return (
            overrides_source
            if is_override and (key in overridden or key not in document.lines)
            else document.where(key)
        )

    return validate_experiment(data, locate)


def saved_experiment(path: Path) -> Experiment:
    """A run's `config.yaml`. Reading it imports nothing of the user's."""
    document = read_file(path)
    if not isinstance(document.data, dict):
        raise UserError(f"{path} holds no `key: value` lines; restore it from a copy")
    experiment = validate_experiment(anchor_model_folders(document.data, path.parent), document.where, imports=False)
    return with_moved_folders(experiment, path.parent)


def with_moved_folders(experiment: Experiment, run: Path) -> Experiment:
    """With the folders of models and runs that have moved together with the folder `run`."""
    for name, key in _FOLDER_KEYS:
        section = getattr(experiment, name)
        text = getattr(section, key, None) or ""
        if os.path.isabs(plain := without_prefixes(text)):
            moved = section.model_copy(update={key: text.removesuffix(plain) + str(moved_with(run, Path(plain)))})
            experiment = experiment.model_copy(update={name: moved})
    return experiment


def experiment_yaml(experiment: Experiment) -> str:
    return to_yaml(experiment.model_dump())


def packaged_experiments() -> dict[str, str]:
    """Each packaged name with its summary, which for a file is its first line."""
    files = {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for path in sorted(_PACKAGED.glob("*.yaml"))
    }
    return files | memory_paper_summaries() | exploration_paper_summaries()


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


def anchor_model_folders(data: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Sections or dotted keys, with the folders of models and runs made absolute, so that a run opens anywhere."""

    def anchored(name: Any) -> Any:
        if not isinstance(name, str) or not (plain := without_prefixes(name.strip())):
            return name
        path = folder / os.path.expanduser(plain)
        return name.strip().removesuffix(plain) + str(path.resolve()) if os.path.isdir(path) else name

    result = dict(data)
    for section, key in _FOLDER_KEYS:
        if (dotted := f"{section}.{key}") in result:
            result[dotted] = anchored(result[dotted])
        if isinstance(result.get(section), dict) and key in result[section]:
            result[section] = result[section] | {key: anchored(result[section][key])}
    return result
