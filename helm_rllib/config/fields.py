"""What the sections of the schema are made of."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from helm_rllib.config.values import Count, Number, one_of

Positive = Annotated[Count, Field(ge=1)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
NonNegative = Annotated[Number, Field(ge=0)]
AboveZero = Annotated[Number, Field(gt=0)]
LearningRate = Annotated[Number, Field(gt=0, le=1)]
Text = Annotated[str, Field(min_length=1)]
ImageSize = Annotated[Count, Field(ge=14, le=2048)] | None
NetworkName = Annotated[str, one_of("small_cnn", "helm_cnn", "helm_small_cnn", "resnet")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, data: Any) -> Any:
        return {} if data is None else data
