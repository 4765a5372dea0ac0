"""The `exploration` section. The episodic methods have P2's settings for City, and the lifelong ones for Playroom."""

from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, Field, model_validator

from helm_rllib.config.fields import (
    AboveZero,
    AnyMapping,
    Fraction,
    ImageSize,
    LearningRate,
    NetworkName,
    NonNegative,
    Positive,
    Section,
    Text,
    Variant,
)
from helm_rllib.config.values import Count, Number, one_of

Width = Annotated[Positive, Field(le=1024)]
Weighting = Annotated[str, one_of("auto", "fixed")]
OF_FIXED = ("bonus_scale", "normalise")


class ExplorationSettings(Variant):
    method: str = "none"
    reads: ClassVar[str | None] = None  # the entry of the env's `info` that it needs


class BonusSettings(ExplorationSettings):
    implementation: ClassVar[str]
    weighting: Weighting = "fixed"
    """`auto` [sets the bonus's weight by itself](exploration.md#weighting), and ignores `bonus_scale` and `normalise`.
    `fixed` uses them. Giving `bonus_scale` or `normalise` makes `fixed` the default of any method."""
    bonus_scale: NonNegative = 0.01
    """Under `fixed`, the learner trains on the reward plus this times the bonus."""
    decay_steps: Positive | None = None
    """The bonus's weight falls in a straight line to 0 at this step."""
    normalise: bool = False
    """Standardise by a rolling mean and deviation, in which the past weighs as 10,000 steps at most. The
    [lifelong bonuses](exploration.md#lifelong-bonuses) and [the rivals](exploration.md#rival-bonuses) have rules of
    their own."""
    only_bonus: bool = False
    """Train on the bonus alone. The task's return is still logged."""

    @model_validator(mode="before")
    @classmethod
    def _a_scale_means_fixed(cls, data: Any) -> Any:
        return {"weighting": "fixed", **data} if isinstance(data, dict) and data.keys() & set(OF_FIXED) else data

    def idle_keys(self) -> list[str]:
        return list(OF_FIXED) if self.weighting == "auto" else []


class StridedBonusSettings(BonusSettings):
    stride: Positive = 1
    """Every so many steps a state is scored and stored. The bonus is 0 between, also when normalised."""


class PlugInBonusSettings(StridedBonusSettings):
    model_config = ConfigDict(extra="allow")


class WithNetworks(Section):
    encoder: NetworkName = "resnet"
    """The image network within the networks that the bonus trains, or [your own](extending.md#an-encoder)."""
    encoder_settings: AnyMapping = Field(default_factory=dict)
    """The settings of an encoder of your own."""
    learning_rate: LearningRate = 5e-4
    """Adam's step size for the networks that the bonus trains."""


class NGUSettings(WithNetworks, StridedBonusSettings):
    stride: Positive = 8
    neighbours: Annotated[Positive, Field(le=1000)] = 10
    """How many of the nearest stored states count."""
    capacity: Positive = 12_000
    """How many states an episode's memory holds. The oldest goes first."""
    lifelong_factor: bool = False
    """NGU's full form: multiply by min(max(1 + z, 1), 5), for the standardised error z of `vis_rnd`."""

    def idle_keys(self) -> list[str]:
        return super().idle_keys() + ([] if self.lifelong_factor else list(WithNetworks.model_fields))


class VisualNGUSettings(NGUSettings):
    implementation = "helm_rllib.exploration.ngu:ControllableNGU"
    stride: Positive = 1
    source_run: Text | None = None
    """Freeze the embedding that this earlier run learned (the exploration paper, appendix B)."""

    def idle_keys(self) -> list[str]:
        return BonusSettings.idle_keys(self)


class CaptionNGUSettings(NGUSettings):
    implementation = "helm_rllib.exploration.ngu:NGU"
    reads = "caption"
    bonus_scale: NonNegative = 0.1
    text_encoder: Text = "google-bert/bert-base-uncased"
    """The [frozen model](models.md) that embeds each caption for the bonus."""


class ImageNGUSettings(NGUSettings):
    implementation = "helm_rllib.exploration.ngu:NGU"
    image_encoder: Text = "clip-vit-l-14"
    """The [frozen model](models.md) that embeds each frame for the bonus."""
    image_size: ImageSize = None
    """The side of the encoder's input. If unset, the model's own."""


class PositionNGUSettings(NGUSettings):
    implementation = "helm_rllib.exploration.ngu:PositionNGU"
    reads = "position"
    stride: Positive = 1
    representation: Annotated[str, one_of("continuous", "discrete")] = "continuous"
    """The position itself, or a one-hot code of its bin."""
    bin_size: AboveZero = 1.0
    """The side of such a bin."""

    def idle_keys(self) -> list[str]:
        return super().idle_keys() + (["bin_size"] if self.representation == "continuous" else [])


class VisualRNDSettings(WithNetworks, BonusSettings):
    implementation = "helm_rllib.exploration.rnd:VisualRND"
    bonus_scale: NonNegative = 1.4e-4
    normalise: bool = True
    learning_rate: LearningRate = 1.2e-3


class CaptionRNDSettings(BonusSettings):
    implementation = "helm_rllib.exploration.rnd:CaptionRND"
    reads = "caption"
    bonus_scale: NonNegative = 3.2e-6
    normalise: bool = True
    learning_rate: LearningRate = 5.3e-4
    """Adam's step size for the networks that the bonus trains."""


class LDSettings(WithNetworks, BonusSettings):
    implementation = "helm_rllib.exploration.ld:LD"
    reads = "caption"
    bonus_scale: NonNegative = 1.1e-5
    normalise: bool = True
    learning_rate: LearningRate = 1.7e-3


class ShuffledLDSettings(WithNetworks, BonusSettings):
    implementation = "helm_rllib.exploration.shuffled_ld:ShuffledLD"
    bonus_scale: NonNegative = 1.4e-6
    normalise: bool = True
    learning_rate: LearningRate = 1.8e-4
    source_run: Text
    """A finished `ld` run, whose policy gives the captions' frequencies."""
    source_steps: Annotated[Count, Field(ge=16, le=200_000)] = 20_000
    """How many steps that policy plays."""


class NoveltySettings(StridedBonusSettings):
    implementation = "helm_rllib.exploration.novelty:Novelty"
    weighting: Weighting = "auto"
    image_encoder: Text | None = None
    """A [frozen model](models.md). `novelty` needs one only if frames do not repeat."""
    image_size: ImageSize = None
    """The side of the encoder's input. If unset, the model's own."""
    capacity: Positive = 1024
    """How many states an episode's memory holds. The oldest goes first."""

    def idle_keys(self) -> list[str]:
        return super().idle_keys() + ([] if self.image_encoder else ["image_size"])


class TravelNoveltySettings(BonusSettings):
    implementation = "helm_rllib.exploration.travel_novelty:TravelNovelty"
    weighting: Weighting = "auto"
    image_encoder: Text = "student:clip-vit-b-32"
    """The [frozen model](models.md) that embeds each frame for the bonus."""
    image_size: ImageSize = None
    """The side of the encoder's input. If unset, the model's own."""
    capacity: Annotated[Count, Field(ge=24, le=16_384)] = 1024
    """How many states an episode's memory holds. The oldest goes first."""


class GoalNoveltySettings(BonusSettings):
    implementation = "helm_rllib.exploration.goal_novelty:GoalNovelty"
    weighting: Weighting = "auto"


class SearchNoveltySettings(GoalNoveltySettings):
    implementation = "helm_rllib.exploration.search_novelty:SearchNovelty"
    reads = "position"


class RivalSettings(WithNetworks, BonusSettings):
    weighting: Weighting = "auto"
    encoder: NetworkName = "small_cnn"
    learning_rate: LearningRate = 3e-4


class E3BSettings(RivalSettings):
    implementation = "helm_rllib.exploration.e3b:E3B"
    normalise: bool = True
    embedding_size: Width = 64
    """The width of the embedding that the bonus learns."""
    ridge: AboveZero = 0.1
    """An episode's covariance starts as this times the identity."""


class NovelDSettings(RivalSettings):
    implementation = "helm_rllib.exploration.noveld:NovelD"
    bonus_scale: NonNegative = 0.05
    previous_share: Fraction = 0.5
    """This share of the last state's novelty is taken off the new state's."""


class ETDSettings(RivalSettings):
    implementation = "helm_rllib.exploration.etd:ETD"
    normalise: bool = True
    embedding_size: Annotated[Width, Field(multiple_of=2)] = 64
    """The width of the embedding that the bonus learns."""
    pair_discount: Annotated[Number, Field(gt=0, lt=1)] = 0.99
    """The chance that a training pair lies k steps apart falls as this to the power k."""
    capacity: Positive = 2000
    """How many states an episode's memory holds. The oldest goes first."""


METHODS: dict[str, type[Variant]] = {
    "none": ExplorationSettings,
    "novelty": NoveltySettings,
    "travel_novelty": TravelNoveltySettings,
    "goal_novelty": GoalNoveltySettings,
    "search_novelty": SearchNoveltySettings,
    "vis_ngu": VisualNGUSettings,
    "lang_ngu": CaptionNGUSettings,
    "lse_ngu": ImageNGUSettings,
    "ground_truth_ngu": PositionNGUSettings,
    "vis_rnd": VisualRNDSettings,
    "lang_rnd": CaptionRNDSettings,
    "ld": LDSettings,
    "s_ld": ShuffledLDSettings,
    "e3b": E3BSettings,
    "noveld": NovelDSettings,
    "etd": ETDSettings,
}
