"""The `memory` section."""

from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field

from helm_rllib.config.fields import ImageSize, Positive, Text, Variant
from helm_rllib.config.values import Count, Number, one_of

CalibrationSteps = Annotated[Count, Field(ge=16, le=100_000)]
InverseTemperature = Annotated[Number, Field(gt=0, le=10**9)]
Similarity = Annotated[str, one_of("cosine", "dot")]
Size = Annotated[Positive, Field(le=8192)]


class MemorySettings(Variant):
    method: str = "none"


class CoreSettings(MemorySettings):
    """Of a memory that is trained with the policy."""

    implementation: ClassVar[str]
    length: Size = 32
    """How many steps a gradient reaches back."""
    skip_connection: bool = True
    """The policy's heads see the memory's inputs as well as its output."""


class PlugInCoreSettings(CoreSettings):
    model_config = ConfigDict(extra="allow")


class LstmSettings(CoreSettings):
    implementation = "helm_rllib.memory.lstm:Lstm"
    method: str = "lstm"
    hidden_size: Size = 256
    """The width of the recurrent cell."""


class GruSettings(CoreSettings):
    implementation = "helm_rllib.memory.gru:Gru"
    method: str = "gru"
    hidden_size: Size = 256
    """The width of the recurrent cell."""


class BagSettings(MemorySettings):
    method: str = "bag"
    image_encoder: Text = "clip-rn50"
    """The [frozen model](models.md) that embeds each frame for the memory."""
    image_size: ImageSize = None
    """The side of the encoder's input. If unset, the model's own."""
    components: Size = 128
    """How many principal components of the embeddings are kept, at most."""
    calibration_steps: CalibrationSteps = 4096
    """Random-policy frames for the statistics. They train nothing, and do not count in `env_steps`."""


class TrailSettings(BagSettings):
    method: str = "trail"
    image_encoder: Text = "clip-vit-b-32"


class TapeSettings(BagSettings):
    method: str = "tape"
    image_encoder: Text = "clip-vit-b-32"
    components: Size = 32
    length: Annotated[Positive, Field(le=1024)] = 128
    """How many of an episode's first steps are kept."""


class FrozenMemorySettings(MemorySettings):
    method: str
    language_model: Text = "transfo-xl-wt103"
    """The [frozen model](models.md) that reads the episode's embeddings, and sums them up for the policy."""
    length: Size = 256
    """Steps attended to, the current one included."""
    layers: Positive | None = None
    """Use only the language model's first so many layers. Any final normalisation still follows them."""
    calibration_steps: CalibrationSteps = 2048
    """Random-policy frames for the statistics. They train nothing, and do not count in `env_steps`."""
    standardise_history: bool = True
    """Standardise the language model's output per feature."""
    history_components: Size | None = None
    """Then whiten it, and give the policy so many of its principal components, at most."""


class EncoderMemorySettings(FrozenMemorySettings):
    image_encoder: Text = "clip-rn50"
    """The [frozen model](models.md) that embeds each frame for the memory."""
    image_size: ImageSize = None
    """The side of the encoder's input. If unset, the model's own."""


class AttendingMemorySettings(FrozenMemorySettings):
    inverse_temperature: InverseTemperature = 100.0
    """How sharply [vocabulary attention](memory.md) picks the nearest tokens."""
    similarity: Similarity = "cosine"
    """How vocabulary attention compares its input with each token."""


class AttendingEncoderMemorySettings(AttendingMemorySettings, EncoderMemorySettings):
    pass


class AlignedMemorySettings(EncoderMemorySettings):
    image_encoder: Text = "clip-vit-b-16"
    text_encoder: Text | None = None
    """If unset, the image encoder's own text tower."""
    mapping: Annotated[str, one_of("procrustes", "robust_procrustes", "least_squares", "ridge")] = "procrustes"
    """How the map to the token embeddings is fitted."""
    inverse_temperature: InverseTemperature | None = None
    """If set, vocabulary attention follows the map."""
    similarity: Similarity = "cosine"
    """How vocabulary attention compares its input with each token."""

    def idle_keys(self) -> list[str]:
        return ["similarity"] if self.inverse_temperature is None else []


METHODS: dict[str, type[Variant]] = {
    "none": MemorySettings,
    "lstm": LstmSettings,
    "gru": GruSettings,
    "bag": BagSettings,
    "trail": TrailSettings,
    "tape": TapeSettings,
    "helm": AttendingMemorySettings,
    "helm_cs": FrozenMemorySettings,
    "helm_shift": AttendingMemorySettings,
    "helm_clip": AttendingEncoderMemorySettings,
    "helm_v2": EncoderMemorySettings,
    "shelm": AlignedMemorySettings,
    "rand_ortho": EncoderMemorySettings,
}
