"""What the sections of the schema are made of."""

import functools
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from helm_rllib.config.plug_ins import is_plug_in, plug_in_name
from helm_rllib.config.values import Count, Number, match_name

ENCODERS = {
    "small_cnn": "helm_rllib.networks.cnn:SmallCNN",
    "patch_cnn": "helm_rllib.networks.patch_cnn:PatchCNN",
    "helm_cnn": "helm_rllib.networks.cnn:HelmCNN",
    "helm_small_cnn": "helm_rllib.networks.cnn:HelmSmallCNN",
    "resnet": "helm_rllib.networks.resnet:ResNet",
}


def _choice_or_class(value: Any, choices: tuple[str, ...]) -> str:
    return plug_in_name(value) if is_plug_in(value) else match_name(value, choices)


def one_of_or_a_class(*choices: str) -> BeforeValidator:
    return BeforeValidator(functools.partial(_choice_or_class, choices=choices))


EMPTY_IS_A_MAPPING = BeforeValidator(lambda value: {} if value is None else value)
AnyMapping = Annotated[dict[str, Any], EMPTY_IS_A_MAPPING]
Positive = Annotated[Count, Field(ge=1)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
NonNegative = Annotated[Number, Field(ge=0)]
AboveZero = Annotated[Number, Field(gt=0)]
LearningRate = Annotated[Number, Field(gt=0, le=1)]
Text = Annotated[str, Field(min_length=1)]
ImageSize = Annotated[Count, Field(ge=14, le=2048)] | None
NetworkName = Annotated[str, one_of_or_a_class(*ENCODERS)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, data: Any) -> Any:
        return {} if data is None else data


class Variant(Section):
    """A section whose keys depend on the method or algorithm that it names."""

    def idle_keys(self) -> list[str]:
        """Its keys that have no effect, given its other settings. A grid runs no trial twice for them."""
        return []
