"""The experiment schema. A method's defaults are its paper's; `docs/experiments.md` describes every key."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SerializeAsAny, model_validator

from helm_rllib.config.values import Count, Number, match_name, one_of, parse_number


def _plain_json(value: dict[str, Any]) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = json.loads(json.dumps(value))
    except TypeError:
        raise ValueError("it may hold only numbers, text, booleans, lists and mappings") from None
    return plain


def _gpu_share(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    if (number := parse_number(value)) != 0 and not 0.001 <= number <= 1:
        raise ValueError("it must be auto, 0, or a share of one GPU from 0.001 to 1")
    return number


def _custom_resources(resources: dict[str, float]) -> dict[str, float]:
    if resources.keys() & {"CPU", "GPU", "memory", "object_store_memory"}:
        raise ValueError("it is for custom resources; use resources.pool.gpus, threads or memory_gb")
    if not all(0.001 <= amount <= 1 or (amount > 1 and amount.is_integer()) for amount in resources.values()):
        raise ValueError("each amount must be a whole number, or a share from 0.001 to 1")
    return resources


def _rising_pair(value: Any) -> Any:
    if value is None:
        return None
    if not isinstance(value, list | tuple) or len(value) != 2 or parse_number(value[0]) >= parse_number(value[1]):
        raise ValueError("it must be [low, high], with low below high")
    return [parse_number(number) for number in value]


_EMPTY_IS_A_MAPPING = BeforeValidator(lambda value: {} if value is None else value)
AnyMapping = Annotated[dict[str, Any], _EMPTY_IS_A_MAPPING]
Positive = Annotated[Count, Field(ge=1)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
NonNegative = Annotated[Number, Field(ge=0)]
Text = Annotated[str, Field(min_length=1)]
ImageSize = Annotated[Count, Field(ge=14, le=2048)] | None
GpuShare = Annotated[Literal["auto"] | float, BeforeValidator(_gpu_share)]
InverseTemperature = Annotated[Number, Field(gt=0, le=1e9)]
Similarity = Annotated[str, one_of("cosine", "dot")]
PrecisionName = Annotated[str, one_of("float32", "bfloat16", "float16", "int8")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, data: Any) -> Any:
        return {} if data is None else data


class Env(Section):
    id: Text
    kwargs: Annotated[AnyMapping, AfterValidator(_plain_json)] = {}
    action_repeat: Annotated[Positive, Field(le=1000)] = 1
    max_episode_steps: Positive | None = None
    has_success: bool | None = None
    return_range: Annotated[list[float] | None, BeforeValidator(_rising_pair)] = None


class PPO(Section):
    name: str = "ppo"
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 3e-4
    rollout_length: Annotated[Positive, Field(le=100_000)] = 128
    epochs: Annotated[Positive, Field(le=1000)] = 3
    minibatches: Positive = 8
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.99
    clip_range: Annotated[Number, Field(gt=0, le=1)] = 0.2
    entropy_coefficient: NonNegative = 0.01
    final_entropy_coefficient: NonNegative | None = None
    value_coefficient: NonNegative = 0.5
    max_gradient_norm: Annotated[Number, Field(gt=0)] = 0.5
    weight_decay: Fraction = 0.01
    standardise_advantages: Annotated[str, one_of("batch", "minibatch")] = "batch"
    normalise_rewards: bool = False
    reward_clip: Annotated[Number, Field(gt=0)] | None = None
    bootstrap_time_limits: bool = True


class Policy(Section):
    encoder: Annotated[str, one_of("small_cnn", "helm_cnn", "helm_small_cnn")] = "small_cnn"


class NoMemory(Section):
    method: str = "none"


class LstmMemory(Section):
    method: str = "lstm"
    hidden_size: Annotated[Positive, Field(le=8192)] = 256
    length: Annotated[Positive, Field(le=8192)] = 32  # steps that a gradient reaches back
    skip_connection: bool = True


class FrozenMemory(Section):
    method: str
    language_model: Text = "transfo-xl-wt103"
    length: Annotated[Positive, Field(le=8192)] = 256
    calibration_steps: Annotated[Count, Field(ge=16, le=100_000)] = 2048
    standardise_history: bool = True


class EncoderMemory(FrozenMemory):
    image_encoder: Text = "clip-rn50"
    image_size: ImageSize = None


class AttendingMemory(FrozenMemory):
    inverse_temperature: InverseTemperature = 100.0
    similarity: Similarity = "cosine"


class AttendingEncoderMemory(AttendingMemory, EncoderMemory):
    pass


class AlignedMemory(EncoderMemory):
    image_encoder: Text = "clip-vit-b-16"
    text_encoder: Text | None = None  # by default the image encoder's own text tower
    mapping: Annotated[str, one_of("procrustes", "robust_procrustes", "least_squares", "ridge")] = "procrustes"
    inverse_temperature: InverseTemperature | None = None
    similarity: Similarity = "cosine"


class NoExploration(Section):
    method: str = "none"


class EpisodicExploration(Section):
    method: str = "lse_ngu"
    image_encoder: Text = "clip-vit-l-14"
    image_size: ImageSize = None
    bonus_scale: NonNegative = 0.01
    decay_steps: Positive | None = None
    stride: Positive = 8
    neighbours: Annotated[Positive, Field(le=1000)] = 10
    capacity: Positive = 12_000


class Pool(Section):
    replicas: Annotated[Count, Field(ge=0, le=1024)] = 1
    gpus: GpuShare = "auto"
    placement: Annotated[str, one_of("spread", "driver")] = "spread"
    node_resources: Annotated[dict[Text, Number], _EMPTY_IS_A_MAPPING, AfterValidator(_custom_resources)] = {}
    threads: Annotated[Positive, Field(le=1024)] | None = None
    memory_gb: Annotated[Number, Field(gt=0)] | None = None
    cache_mb: Annotated[Number, Field(gt=0)] = 256.0
    batch_wait_ms: Annotated[Number, Field(ge=0, le=1000)] = 2.0


class Resources(Section):
    env_runners: Annotated[Count, Field(ge=0, le=10_000)] = 0
    envs_per_runner: Annotated[Positive, Field(le=4096)] = 16
    cpus_per_runner: Annotated[Number, Field(ge=0.01, le=1)] = 1.0
    cpus_per_trial: Annotated[Number, Field(ge=0.01, le=1024)] = 1.0
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = "auto"
    pool: Pool = Pool()

    @property
    def envs(self) -> int:
        return max(1, self.env_runners) * self.envs_per_runner


class Precision(Section):
    encoder: PrecisionName = "float32"
    language_model: PrecisionName = "float32"


class Checkpoints(Section):
    every_seconds: NonNegative = 30.0
    keep: Annotated[Count, Field(ge=2)] = 3


class Logging(Section):
    wandb_project: Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[^/\\#?%:]*$")] | None = None


# section -> (the key that picks a variant, the variants); the first is the default
VARIANTS: dict[str, tuple[str, dict[str, type[Section]]]] = {
    "algorithm": ("name", {"ppo": PPO}),
    "memory": (
        "method",
        {
            "none": NoMemory,
            "lstm": LstmMemory,
            "helm": AttendingMemory,
            "helm_cs": FrozenMemory,
            "helm_shift": AttendingMemory,
            "helm_clip": AttendingEncoderMemory,
            "helm_v2": EncoderMemory,
            "shelm": AlignedMemory,
            "rand_ortho": EncoderMemory,
        },
    ),
    "exploration": ("method", {"none": NoExploration, "lse_ngu": EpisodicExploration}),
}


def variant_of(section: str, data: dict[str, Any]) -> tuple[str, type[Section]]:
    """The name and class of the variant that a section's data picks."""
    selector, variants = VARIANTS[section]
    name = match_name(data[selector], tuple(variants)) if selector in data else next(iter(variants))
    return name, variants[name]


class Experiment(Section):
    """A fully resolved experiment. Build one with `load_experiment`."""

    seed: Annotated[Count, Field(ge=0, lt=2**31)] = 0
    env_steps: Annotated[Positive, Field(le=10**12)] = 400_000
    env: Env
    algorithm: PPO = PPO()
    policy: Policy = Policy()
    memory: SerializeAsAny[NoMemory | LstmMemory | FrozenMemory] = NoMemory()
    exploration: NoExploration | EpisodicExploration = NoExploration()
    resources: Resources = Resources()
    precision: Precision = Precision()
    checkpoints: Checkpoints = Checkpoints()
    logging: Logging = Logging()

    @property
    def batch_size(self) -> int:
        return self.resources.envs * self.algorithm.rollout_length

    @property
    def sequence_length(self) -> int:
        """Steps in a row of a training batch."""
        return self.memory.length if isinstance(self.memory, LstmMemory) else 1

    @model_validator(mode="after")
    def _minibatches_hold_a_sequence(self) -> Self:
        if self.batch_size // self.sequence_length < self.algorithm.minibatches:
            unit = f"sequences of memory.length = {self.sequence_length}" if self.sequence_length > 1 else "parts"
            raise ValueError(
                f"a batch of {self.batch_size} steps does not split into algorithm.minibatches = "
                f"{self.algorithm.minibatches} {unit}; lower that, or raise algorithm.rollout_length"
            )
        return self


MODEL_KEYS = [
    (section, key)
    for section in ("memory", "exploration")
    for key in ("image_encoder", "text_encoder", "language_model")
]


def model_names(experiment: Experiment) -> list[str]:
    """The experiment's frozen models; empty if it has none."""
    return [name for section, key in MODEL_KEYS if (name := getattr(getattr(experiment, section), key, None))]
