"""The frozen models that an experiment names, each pinned to a revision."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from helm_rllib.config.fields import Section
from helm_rllib.config.memory import AlignedMemorySettings, CoreSettings, FrozenMemorySettings
from helm_rllib.config.schema import Experiment
from helm_rllib.errors import UserError
from helm_rllib.frozen.sources import STUDENT_PREFIX, Use, locate
from helm_rllib.serving.protocol import PIXELS, VECTOR, Models, ModelSpec


def locate_models(
    experiment: Experiment, revisions: dict[str, str | None], training: bool = True, has_image: bool = True
) -> Models:
    """The models for training, or for acting alone. One that `revisions` lacks is downloaded, and is added there."""
    memory, precision = experiment.memory, experiment.precision

    def pinned(name: str, use: Use, precision: str, image_size: int | None = None) -> ModelSpec:
        if name not in revisions:
            revisions[name] = locate(name.removeprefix(STUDENT_PREFIX) if use == "image" else name, use=use).revision
        return ModelSpec(name, revisions[name], precision, image_size, use)

    def image_encoder(section: Section) -> ModelSpec | None:
        name = getattr(section, "image_encoder", None)
        if name and not has_image:
            return VECTOR
        return pinned(name, "image", precision.encoder, getattr(section, "image_size", None)) if name else None

    models = Models(policy_encoder=image_encoder(experiment.policy))
    if not isinstance(memory, CoreSettings):
        models = replace(models, memory_encoder=image_encoder(memory))
    if isinstance(memory, FrozenMemorySettings):
        encoder = models.memory_encoder or (PIXELS if has_image else VECTOR)
        language = replace(pinned(memory.language_model, "language", precision.language_model), layers=memory.layers)
        models = replace(models, memory_encoder=encoder, language_model=language, length=memory.length)
        if training and isinstance(memory, AlignedMemorySettings):
            if encoder.is_student:
                raise UserError(
                    "shelm maps through the text tower of its image encoder, whose space a student does not share; "
                    f"set memory.image_encoder to {encoder.teacher.name}"
                )
            if not memory.text_encoder and not locate(encoder.name, encoder.revision).has_text_tower:
                raise UserError(
                    f"shelm maps through the image encoder's text tower, and {encoder.name} has none; choose a CLIP, "
                    "or name the text encoder that was trained with it as memory.text_encoder"
                )
            models = replace(models, alignment_encoder=pinned(memory.text_encoder or encoder.name, "text", "float32"))
    if training:
        text = getattr(experiment.exploration, "text_encoder", None)
        bonus_encoder = pinned(text, "text", "float32") if text else image_encoder(experiment.exploration)
        models = replace(models, bonus_encoder=bonus_encoder)
    return models


def with_recorded_precisions(models: Models, records: Mapping[str, Mapping[str, Any]]) -> Models:
    """An agent has learned its models' rounding too, so on any other machine `auto` is still what the run chose."""

    def recorded(role: str, _: ModelSpec) -> str:
        if role not in records:
            raise UserError(f"this run was trained with no {role.replace('_', ' ')}; undo the edits of its config.yaml")
        return str(records[role]["precision"])

    return models.with_precisions(recorded)


def student_arrays(models: Models) -> dict[str, np.ndarray]:
    """For a checkpoint."""
    return {_place(role, spec) + name: array for role, spec in models for name, array in (spec.weights or {}).items()}


def with_saved_students(models: Models, arrays: Mapping[str, np.ndarray]) -> Models:
    """With the weights that `student_arrays` gave."""

    def saved(role: str, spec: ModelSpec) -> ModelSpec:
        if not spec.is_student:
            return spec
        place = _place(role, spec)
        weights = {name.removeprefix(place): array for name, array in arrays.items() if name.startswith(place)}
        if not weights:
            raise UserError(f"this run was not trained with {spec.title}; undo the edits of its config.yaml")
        return spec.with_weights(weights)

    return models.mapped(saved)


def _place(role: str, spec: ModelSpec) -> str:
    """A folder goes by its last name, since a project may move."""
    return f"{role}/{PurePath(spec.title).name}/"
