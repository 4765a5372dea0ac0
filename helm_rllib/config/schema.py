"""The experiment schema. A method's defaults are its paper's; `docs/experiments.md` describes every key."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from helm_rllib.config import exploration
from helm_rllib.config.algorithms import IMPALA, PPO, R2D2, Algorithm
from helm_rllib.config.exploration import Exploration
from helm_rllib.config.fields import ImageSize, NetworkName, NonNegative, Positive, Section, Text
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
CustomResources = Annotated[dict[Text, Number], _EMPTY_IS_A_MAPPING, AfterValidator(_custom_resources)]
GpuShare = Annotated[Literal["auto"] | float, BeforeValidator(_gpu_share)]
InverseTemperature = Annotated[Number, Field(gt=0, le=1e9)]
Similarity = Annotated[str, one_of("cosine", "dot")]
PrecisionName = Annotated[str, one_of("float32", "bfloat16", "float16", "int8")]


class Env(Section):
    id: Text
    kwargs: Annotated[AnyMapping, AfterValidator(_plain_json)] = Field(default_factory=dict)
    action_repeat: Annotated[Positive, Field(le=1000)] = 1
    max_episode_steps: Positive | None = None
    has_success: bool | None = None
    return_range: Annotated[list[float] | None, BeforeValidator(_rising_pair)] = None
    noisy_tv_action: Annotated[Count, Field(ge=0)] | None = None


class Policy(Section):
    encoder: NetworkName = "small_cnn"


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
    layers: Positive | None = None  # the language model's first so many; by default all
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


class Pool(Section):
    replicas: Annotated[Count, Field(ge=0, le=1024)] = 1
    gpus: GpuShare = "auto"
    placement: Annotated[str, one_of("spread", "driver")] = "spread"
    node_resources: CustomResources = Field(default_factory=dict)
    threads: Annotated[Positive, Field(le=1024)] | None = None
    memory_gb: Annotated[Number, Field(gt=0)] | None = None
    cache_mb: Annotated[Number, Field(gt=0)] = 256.0
    batch_wait_ms: Annotated[Number, Field(ge=0, le=1000)] | None = None


class Resources(Section):
    env_runners: Annotated[Count, Field(ge=0, le=10_000)] = 0
    envs_per_runner: Annotated[Positive, Field(le=4096)] = 16
    cpus_per_runner: Annotated[Number, Field(ge=0.01, le=1)] = 1.0
    cpus_per_trial: Annotated[Number, Field(ge=0.01, le=1024)] = 1.0
    learners: Annotated[Count, Field(ge=0, le=256)] = 0
    cpus_per_learner: Annotated[Number, Field(ge=0.01, le=1)] = 1.0
    gpus_per_learner: Annotated[Number, Field(ge=0, le=1)] = 0.0
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = "auto"
    pool: Pool = Pool()

    @property
    def envs(self) -> int:
        return max(1, self.env_runners) * self.envs_per_runner

    @model_validator(mode="after")
    def _each_learner_has_its_share(self) -> Self:
        if self.envs_per_runner % max(1, self.learners):
            raise ValueError(
                f"resources.envs_per_runner, {self.envs_per_runner}, must be a multiple of resources.learners"
            )
        if self.learners > 1 and 0 < self.gpus_per_learner < 1:
            raise ValueError("several learners cannot share a GPU; set gpus_per_learner to 1 or 0")
        return self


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
    "algorithm": ("name", {"ppo": PPO, "impala": IMPALA, "r2d2": R2D2}),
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
    "exploration": ("method", exploration.METHODS),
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
    algorithm: SerializeAsAny[Algorithm] = PPO()
    policy: Policy = Policy()
    memory: SerializeAsAny[NoMemory | LstmMemory | FrozenMemory] = NoMemory()
    exploration: SerializeAsAny[Exploration] = Exploration()
    resources: Resources = Resources()
    precision: Precision = Precision()
    checkpoints: Checkpoints = Checkpoints()
    logging: Logging = Logging()

    @property
    def batch_size(self) -> int:
        """Env steps in an iteration."""
        least = self.algorithm.batch_size if isinstance(self.algorithm, IMPALA) else 0
        return max(self.resources.envs, least) * self.algorithm.rollout_length

    @property
    def sequence_length(self) -> int:
        """Steps in a row of PPO's batch."""
        return self.memory.length if isinstance(self.memory, LstmMemory) else 1

    @model_validator(mode="after")
    def _batches_can_be_filled(self) -> Self:
        algorithm, learners = self.algorithm, max(1, self.resources.learners)
        if isinstance(algorithm, PPO) and self.batch_size // learners // self.sequence_length < algorithm.minibatches:
            unit = f"sequences of memory.length = {self.sequence_length}" if self.sequence_length > 1 else "parts"
            raise ValueError(
                f"a batch of {self.batch_size // learners} steps does not split into algorithm.minibatches = "
                f"{algorithm.minibatches} {unit}; lower that, or raise algorithm.rollout_length"
            )
        if isinstance(algorithm, R2D2):
            if algorithm.batch_size % learners:
                raise ValueError(f"algorithm.batch_size must divide evenly among the {learners} learners")
            window = algorithm.burn_in + algorithm.sequence_length + algorithm.rollout_length
            if algorithm.replay_steps < (least := 2 * self.resources.envs * window):
                raise ValueError(
                    f"sequences would be overwritten before they end; raise algorithm.replay_steps to {least}"
                )
            if algorithm.learning_starts >= self.env_steps:
                raise ValueError(f"nothing would be learned; lower algorithm.learning_starts below {self.env_steps}")
        return self


MODEL_KEYS = [
    (section, key)
    for section in ("memory", "exploration")
    for key in ("image_encoder", "text_encoder", "language_model")
]


def model_names(experiment: Experiment) -> list[str]:
    """The experiment's frozen models; empty if it has none."""
    return [name for section, key in MODEL_KEYS if (name := getattr(getattr(experiment, section), key, None))]
