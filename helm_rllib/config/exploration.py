"""The `exploration` section. The episodic methods have P2's settings for City, and the lifelong ones for Playroom."""

from typing import Annotated, ClassVar

from pydantic import Field

from helm_rllib.config.fields import (
    AboveZero,
    ImageSize,
    LearningRate,
    NetworkName,
    NonNegative,
    Positive,
    Section,
    Text,
)
from helm_rllib.config.values import Count, one_of


class Exploration(Section):
    method: str = "none"
    reads: ClassVar[str | None] = None  # the entry of the env's `info` that it needs


class Bonus(Exploration):
    bonus_scale: NonNegative = 0.01
    decay_steps: Positive | None = None
    normalise: bool = False
    only_bonus: bool = False


class Episodic(Bonus):
    stride: Positive = 8
    neighbours: Annotated[Positive, Field(le=1000)] = 10
    capacity: Positive = 12_000
    lifelong_factor: bool = False
    encoder: NetworkName = "resnet"  # of the networks that the bonus trains, if it has any
    learning_rate: LearningRate = 5e-4


class VisualEpisodic(Episodic):
    stride: Positive = 1
    source_run: Text | None = None


class CaptionEpisodic(Episodic):
    reads = "caption"
    bonus_scale: NonNegative = 0.1
    text_encoder: Text = "google-bert/bert-base-uncased"


class ImageEpisodic(Episodic):
    image_encoder: Text = "clip-vit-l-14"
    image_size: ImageSize = None


class PositionEpisodic(Episodic):
    reads = "position"
    stride: Positive = 1
    representation: Annotated[str, one_of("continuous", "discrete")] = "continuous"
    bin_size: AboveZero = 1.0


class Lifelong(Bonus):
    predicts: ClassVar[str]
    normalise: bool = True
    learning_rate: LearningRate


class VisualLifelong(Lifelong):
    predicts = "pixels"
    bonus_scale: NonNegative = 1.4e-4
    learning_rate: LearningRate = 1.2e-3
    encoder: NetworkName = "resnet"


class CaptionLifelong(Lifelong):
    predicts, reads = "words", "caption"
    bonus_scale: NonNegative = 3.2e-6
    learning_rate: LearningRate = 5.3e-4


class CaptioningExploration(Lifelong):
    predicts, reads = "captions", "caption"
    bonus_scale: NonNegative = 1.1e-5
    learning_rate: LearningRate = 1.7e-3
    encoder: NetworkName = "resnet"


class ShuffledExploration(Lifelong):
    predicts = "captions"
    bonus_scale: NonNegative = 1.4e-6
    learning_rate: LearningRate = 1.8e-4
    encoder: NetworkName = "resnet"
    source_run: Text
    source_steps: Annotated[Count, Field(ge=16, le=200_000)] = 20_000


METHODS: dict[str, type[Section]] = {
    "none": Exploration,
    "vis_ngu": VisualEpisodic,
    "lang_ngu": CaptionEpisodic,
    "lse_ngu": ImageEpisodic,
    "ground_truth_ngu": PositionEpisodic,
    "vis_rnd": VisualLifelong,
    "lang_rnd": CaptionLifelong,
    "ld": CaptioningExploration,
    "s_ld": ShuffledExploration,
}
