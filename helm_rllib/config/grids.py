"""Sweep files, and the trials that their grids expand to."""

import contextlib
import fnmatch
import itertools
import logging
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from helm_rllib.config.controls import controls_of
from helm_rllib.config.fields import AnyMapping, Positive, Section, Text
from helm_rllib.config.idle_keys import value_at, without_unused
from helm_rllib.config.loading import (
    anchor_model_folders,
    base_for,
    overridden_data,
    packaged_experiments,
    read_experiment,
    resolve,
)
from helm_rllib.config.metric_names import METRICS, logged_name
from helm_rllib.config.modules import look_beside
from helm_rllib.config.overrides import flatten
from helm_rllib.config.plug_ins import find_class, is_plug_in
from helm_rllib.config.schema import Experiment
from helm_rllib.config.validation import validate, validate_experiment
from helm_rllib.config.values import Number, canonical, named_choice, one_of
from helm_rllib.config.variants import VARIANTS, keys_of_variants, variant_of
from helm_rllib.config.yaml_reader import Document, read_file
from helm_rllib.errors import UserError

MAX_TRIALS = 10_000
_MAX_NAME = 100


class EarlyStopping(Section):
    method: Annotated[str, one_of("none", "asha")] = "none"
    """`asha` judges each seed alone, so use it to tune, not to compare."""
    grace_steps: Positive | None = None
    """No trial is stopped before. If unset, a quarter of the longest trial's training."""
    reduction_factor: Annotated[Number, Field(ge=1.1)] = 2.0
    """One trial in so many goes on at each rung."""


class SweepOptions(Section):
    metric: Text = "task_return"
    """For the ranking and for early stopping; the highest is best. `task_return`, `normalised_return`, `success_rate`,
    `coverage`, `episode_length`, or one of `env.metrics`, as `achievements.collect_wood`."""
    early_stopping: EarlyStopping = EarlyStopping()
    max_concurrent_trials: Positive | None = None
    """If unset, as many as fit."""


class SweepFile(SweepOptions):
    base: Annotated[list[Text], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
    """An experiment, or a list of them: a file beside this one, or a packaged name, in which `*` matches any text."""
    set: AnyMapping = Field(default_factory=dict)
    """Overrides for every trial."""
    grid: AnyMapping
    """A list of values for each dotted key. At most 10,000 points, over all bases."""
    controls: bool = False
    """Add each trial's [controls](cluster.md#controls), on the same seeds."""


@dataclass(frozen=True)
class Trial:
    name: str
    settings: dict[str, Any]  # the grid's values that this trial uses
    experiment: Experiment

    @property
    def task(self) -> str:
        """Equal for the trials whose scores compare."""
        return canonical([self.settings.get("base"), self.experiment.env.model_dump()])


@dataclass(frozen=True)
class Grid:
    trials: list[Trial]
    options: SweepOptions
    points: int  # before equal trials were merged


def load_grid(file: str | os.PathLike[str]) -> Grid:
    """Every trial of a sweep file, validated. Points that differ only in unused settings become one trial."""
    path = Path(os.path.expanduser(file))
    document = read_file(path)
    if not isinstance(document.data, dict) or "env" in document.data:
        raise UserError(
            f"{path} is not a sweep, which has `base` and `grid`; run one experiment with `helm-rllib train`"
        )
    sweep: SweepFile = validate(SweepFile, document.data, "", document.where)
    bases = {name: read_experiment(name, path.parent) for name in _base_names(sweep.base, document)}
    axes = _axes(sweep.grid, len(bases), document)
    look_beside(path)

    fixed = flatten(sweep.set)
    bases = {name: base_for(base, fixed | axes) for name, base in bases.items()}  # the same for all its trials
    points = [
        (name, base, flatten(dict(zip(axes, values, strict=True))))
        for (name, base), *values in itertools.product(bases.items(), *axes.values())
    ]
    if both := {key for _, _, point in points for key in point} & fixed.keys():
        raise UserError(f"{document.where('set')}: {min(both)} is in both `set` and `grid`; keep one")
    own_keys = [_keys_of_its_methods(overridden_data(base, fixed | point)) for _, base, point in points]
    method_keys = {f"{section}.{key}" for section in VARIANTS for key in keys_of_variants(section)}.union(*own_keys)

    trials: dict[str, tuple[dict[str, Any], Experiment]] = {}
    used_by_key: dict[str, bool] = {}
    for (name, base, point), own in zip(points, own_keys, strict=True):
        overrides = fixed | point
        lacking = (method_keys - own) & overrides.keys()
        used_by_key |= {key: used_by_key.get(key, False) or key not in lacking for key in overrides}
        kept = anchor_model_folders({key: value for key, value in overrides.items() if key not in lacking}, path.parent)
        experiment, unused = without_unused(resolve(base, kept, f"{path}, in the trial {_label(point)[:200]}"))
        settings = {
            key: value_at(experiment, key) for key in point if key not in lacking and not key.startswith(unused)
        }
        named = {"base": name} if len(bases) > 1 else {}
        trials.setdefault(canonical(experiment.model_dump()), (named | settings, experiment))
    if never := [key for key, is_used in used_by_key.items() if not is_used]:
        raise UserError(f"{path}: no trial's method has the key {never[0]}; remove it, or add a method that has it")
    if sweep.controls:
        if sweep.early_stopping.method != "none":
            raise UserError(f"{document.where('controls')}: early stopping would stop the controls; keep one of them")
        for settings, experiment in _controls(list(trials.values())):
            trials.setdefault(canonical(experiment.model_dump()), (settings, experiment))

    digits = len(str(len(trials) - 1))
    listed = [Trial(_folder_name(f"{n:0{digits}d}", each[0]), *each) for n, each in enumerate(trials.values())]
    own_options = {name: getattr(sweep, name) for name in SweepOptions.model_fields}
    options = SweepOptions(**own_options | {"metric": _logged_metric(sweep.metric, listed, document)})
    _check_early_stopping(options.early_stopping, listed, document)
    return Grid(listed, options, len(bases) * math.prod(map(len, axes.values())))


def _controls(trials: list[tuple[dict[str, Any], Experiment]]) -> Iterator[tuple[dict[str, Any], Experiment]]:
    """Each goes by its trial's grid values, which keep apart the controls of trials that differ in anything else."""
    refusals = {}
    for settings, subject in trials:
        for control in controls_of(subject):
            try:
                experiment, _ = without_unused(validate_experiment(control.data, lambda _: "with it"))
            except UserError as error:
                refusals[control.name] = error
                continue
            yield {"control": control.name} | settings, experiment
    for name, cause in refusals.items():
        logging.getLogger("helm_rllib").warning("the control '%s' is left out; %s", name, cause)


def _logged_metric(metric: str, trials: list[Trial], document: Document) -> str:
    own = sorted({logged_name(name) for trial in trials for name in trial.experiment.env.metrics})
    if f"{metric}.".startswith(tuple(f"{name}." for name in own)):
        return metric
    return named_choice(f"{document.where('metric')}: metric", metric, (*METRICS, "episode_length", *own))


def _base_names(patterns: list[str], document: Document) -> list[str]:
    """A name with a star stands for the packaged experiments that match it."""
    names = []
    for pattern in patterns:
        if not (matches := fnmatch.filter(packaged_experiments(), pattern) if "*" in pattern else [pattern]):
            raise UserError(
                f"{document.where('base')}: no packaged experiment matches {pattern}; see `helm-rllib list`"
            )
        names += matches
    if not names or len(set(names)) < len(names):
        raise UserError(f"{document.where('base')}: base must name at least one experiment, and none twice")
    return names


def _axes(grid: Mapping[str, Any], bases: int, document: Document) -> dict[str, list[Any]]:
    axes = flatten(grid)
    if not axes:
        raise UserError(f"{document.where('grid')}: the grid is empty; write, for example, grid: {{seed: [0, 1, 2]}}")
    if (points := bases * math.prod(len(values) for values in axes.values() if isinstance(values, list))) > MAX_TRIALS:
        raise UserError(
            f"{document.where('grid')}: the grid has {points:,} points, and the limit is {MAX_TRIALS:,}; split it"
        )
    for key, values in axes.items():
        where = document.where(f"grid.{key}")
        if not isinstance(values, list) or not values:
            raise UserError(
                f"{where}: {key} needs a list of values, such as [1, 2]; a single value belongs under `set`"
            )
        if len({repr(value) for value in values}) < len(values):
            raise UserError(f"{where}: {key} lists a value twice; keep one")
    return axes


def _keys_of_its_methods(data: Mapping[str, Any]) -> set[str]:
    """The dotted keys of the methods and encoders that `data` picks. Validation reports a name that is wrong."""
    keys = set()
    for section in VARIANTS:
        try:
            names = list(variant_of(section, data.get(section) or {})[1].model_fields)
        except (ValueError, TypeError, AttributeError):
            names = keys_of_variants(section)
        keys |= {f"{section}.{name}" for name in names}
    for section in ("policy", "exploration"):
        with contextlib.suppress(ValueError, TypeError, KeyError):
            if is_plug_in(encoder := data[section]["encoder"]):
                names = list(find_class(encoder, "Encoder").Settings.model_fields)
                keys |= {f"{section}.encoder_settings.{name}" for name in names}
    return keys


def _label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _folder_name(number: str, settings: Mapping[str, Any]) -> str:
    """Only characters that are plain on every file system, in URIs and in shells. The number keeps it unique."""
    parts = [f"{key}={str(value).rpartition('/')[2]}" for key, value in settings.items()]
    return re.sub(r"[^A-Za-z0-9._=-]+", "-", "_".join([number, *parts]))[:_MAX_NAME].rstrip(".")


def _check_early_stopping(stopping: EarlyStopping, trials: list[Trial], document: Document) -> None:
    where = document.where("early_stopping")
    if stopping.method == "none" and stopping.model_fields_set - {"method"}:
        raise UserError(f"{where}: early_stopping has settings but no method; add method: asha")
    if stopping.grace_steps and stopping.grace_steps <= max(trial.experiment.grounding_steps for trial in trials):
        raise UserError(
            f"{where}: early_stopping.grace_steps must be above policy.grounding_steps, which train nothing"
        )
    if stopping.grace_steps and stopping.grace_steps >= max(trial.experiment.env_steps for trial in trials):
        raise UserError(f"{where}: early_stopping.grace_steps is not below env_steps, so nothing could stop early")
