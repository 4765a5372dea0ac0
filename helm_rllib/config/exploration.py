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
    """The learner trains on the reward plus this times the bonus."""
    decay_steps: Positive | None = None
    """The scale falls in a straight line to 0 at this step."""
    normalise: bool = False
    """Standardise by a rolling mean and deviation, in which the past weighs as 10,000 steps at most."""
    only_bonus: bool = False
    """Train on the bonus alone. The task's return is still logged."""


class Episodic(Bonus):
    stride: Positive = 8
    """Every so many steps a state is scored and stored. The bonus is 0 between, also when normalised."""
    neighbours: Annotated[Positive, Field(le=1000)] = 10
    """How many of the nearest stored states count."""
    capacity: Positive = 12_000
    """Of an episode's memory. The oldest state goes first."""
    lifelong_factor: bool = False
    """NGU's full form: multiply by min(max(1 + z, 1), 5), for the standardised error z of `vis_rnd`."""
    encoder: NetworkName = "resnet"
    """Of the networks that the bonus trains, if it has any."""
    learning_rate: LearningRate = 5e-4
    """Of the networks that the bonus trains, if it has any."""


class VisualEpisodic(Episodic):
    stride: Positive = 1
    source_run: Text | None = None
    """Freeze the embedding that this earlier run learned (P2, appendix B)."""


class CaptionEpisodic(Episodic):
    reads = "caption"
    bonus_scale: NonNegative = 0.1
    text_encoder: Text = "google-bert/bert-base-uncased"
    """A [frozen model](models.md)."""


class ImageEpisodic(Episodic):
    image_encoder: Text = "clip-vit-l-14"
    """A [frozen model](models.md)."""
    image_size: ImageSize = None
    """The side of the encoder's input. If unset, the model's own."""


class PositionEpisodic(Episodic):
    reads = "position"
    stride: Positive = 1
    representation: Annotated[str, one_of("continuous", "discrete")] = "continuous"
    """The position itself, or a one-hot code of its bin."""
    bin_size: AboveZero = 1.0
    """The side of such a bin."""

    @property
    def is_discrete(self) -> bool:
        return self.representation == "discrete"


class Lifelong(Bonus):
    predicts: ClassVar[str]
    normalise: bool = True
    learning_rate: LearningRate
    """Of the predictor."""


class VisualLifelong(Lifelong):
    predicts = "pixels"
    bonus_scale: NonNegative = 1.4e-4
    learning_rate: LearningRate = 1.2e-3
    encoder: NetworkName = "resnet"
    """Of the bonus's networks."""


class CaptionLifelong(Lifelong):
    predicts, reads = "words", "caption"
    bonus_scale: NonNegative = 3.2e-6
    learning_rate: LearningRate = 5.3e-4


class CaptioningExploration(Lifelong):
    predicts, reads = "captions", "caption"
    bonus_scale: NonNegative = 1.1e-5
    learning_rate: LearningRate = 1.7e-3
    encoder: NetworkName = "resnet"
    """Of the bonus's networks."""


class ShuffledExploration(Lifelong):
    predicts = "captions"
    bonus_scale: NonNegative = 1.4e-6
    learning_rate: LearningRate = 1.8e-4
    encoder: NetworkName = "resnet"
    """Of the bonus's networks."""
    source_run: Text
    """A finished `ld` run, whose policy gives the captions' frequencies."""
    source_steps: Annotated[Count, Field(ge=16, le=200_000)] = 20_000
    """How many steps that policy plays."""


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
