"""The experiment schema. A method's defaults are its paper's; `docs/keys.md` is made of the docstrings."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from helm_rllib.config.algorithms import AlgorithmSettings, IMPALASettings, PPOSettings, R2D2Settings
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.exploration import ExplorationSettings
from helm_rllib.config.fields import (
    EMPTY_IS_A_MAPPING,
    ENCODERS,
    AnyMapping,
    ImageSize,
    NonNegative,
    Positive,
    Section,
    Text,
    one_of_or_a_class,
)
from helm_rllib.config.memory import BagSettings, CoreSettings, FrozenMemorySettings, MemorySettings
from helm_rllib.config.plug_ins import Role, is_plug_in
from helm_rllib.config.values import Count, Number, one_of, parse_number

_GROUNDING_STEPS = 32_000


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


CustomResources = Annotated[dict[Text, Number], EMPTY_IS_A_MAPPING, AfterValidator(_custom_resources)]
GpuShare = Annotated[Literal["auto"] | float, BeforeValidator(_gpu_share)]
PrecisionName = Annotated[str, one_of("float32", "bfloat16", "float16", "int8", "auto")]


class PolicySettings(Section):
    encoder: Annotated[str, one_of_or_a_class(*ENCODERS, "none")] = "small_cnn"
    """The trainable network for images, or [your own](extending.md#an-encoder). `small_cnn` is 32-64-256 with
    LayerNorm, and `patch_cnn` one of those widths that learns far sooner, on whitened patches of 8 by 8 pixels.
    `helm_cnn` (64-128-1024) and
    `helm_small_cnn` (16-32-256) are the memory paper's, and `resnet` is the exploration paper's. With `none`
    the policy sees no pixels. Without an image, an encoder of your own gets the vector."""
    encoder_settings: AnyMapping = Field(default_factory=dict)
    """The settings of an encoder of your own."""
    image_encoder: Text | None = None
    """A [frozen model](models.md) whose embedding of the frame is an input of the policy."""
    image_size: ImageSize = None
    """The side of that model's input. If unset, the model's own."""
    goal: Annotated[str, one_of("words", "grounded")] = "words"
    """How the policy reads a goal: as words alone, or by [where its words are in the frame](goals.md)."""
    grounding_steps: Positive | None = None
    """Of the random walk that grounds the words. They count in `env_steps`. If unset, 32,000, or a quarter of
    `env_steps` if that is less."""


class PoolSettings(Section):
    replicas: Annotated[Count, Field(ge=0, le=1024)] = 1
    """Runners are dealt to the replicas in turn, and stay with theirs. 0 serves in each runner's process."""
    gpus: GpuShare = "auto"
    """A replica's share of a GPU. `auto` is at most 0.5 if a GPU is up at the start, and otherwise 0."""
    placement: Annotated[str, one_of("spread", "driver")] = "spread"
    """Whether the replicas are spread over the nodes, or stay on the node that started the job."""
    node_resources: CustomResources = Field(default_factory=dict)
    """Custom Ray resources that a replica needs, such as `{"accelerator_type:A100": 0.01}`."""
    threads: Annotated[Positive, Field(le=1024)] | None = None
    """If unset, the node's CPUs over all replicas, at most 16, less a core for each client at work outside the batch,
    down to half. A replica reserves no CPU."""
    memory_gb: Annotated[Number, Field(gt=0)] | None = None
    """For models, caches and histories. If unset, 60% of the node over all replicas, or 80% of its GPU share."""
    cache_mb: Annotated[Number, Field(gt=0)] = 256.0
    """The size of each encoder's cache of embeddings, in MB."""
    batch_wait_ms: Annotated[Number, Field(ge=0, le=1000)] | None = None
    """How long a request waits for clients that usually come back in time; a lone client never waits. If unset, a
    quarter of the last batch's time, from 2 to 100."""


class ResourcesSettings(Section):
    env_runners: Annotated[Count, Field(ge=0, le=10_000)] = 0
    """How many other processes play the env. With 0, the run's own process does."""
    envs_per_runner: Annotated[Positive, Field(le=4096)] = 16
    """How many copies of the env each runner steps. It must be a multiple of `learners`."""
    overlap: bool = False
    """Each runner steps one half of its envs while the pool serves the other. [It pays](performance.md#overlap) where
    the two take similar times, and needs a pool and an even `envs_per_runner`."""
    cpus_per_runner: Annotated[Number, Field(ge=0.01, le=1)] = 1.0
    """What Ray sets aside for a remote runner."""
    cpus_per_trial: Annotated[Number, Field(ge=0.01, le=1024)] = 1.0
    """What Ray sets aside for a trial's own process in a sweep."""
    learners: Annotated[Count, Field(ge=0, le=256)] = 0
    """How many other processes train the policy. With 0, the run's own process does."""
    cpus_per_learner: Annotated[Number, Field(ge=0.01, le=1)] = 1.0
    """What Ray sets aside for a remote learner."""
    gpus_per_learner: Annotated[Number, Field(ge=0, le=1)] = 0.0
    """Above 0, the policy and the bonus's networks train on a GPU."""
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = "auto"
    """For the frozen models. `auto` is `cuda` if there is a GPU."""
    pool: PoolSettings = PoolSettings()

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

    @model_validator(mode="after")
    def _overlap_is_possible(self) -> Self:
        if self.overlap and self.envs_per_runner % 2:
            raise ValueError(f"resources.overlap needs an even resources.envs_per_runner, not {self.envs_per_runner}")
        if self.overlap and not self.pool.replicas:
            raise ValueError("resources.overlap needs a pool; set resources.pool.replicas to 1 or more")
        return self


class PrecisionSettings(Section):
    encoder: PrecisionName = "float32"
    """The number format of the image encoders. All but `float32` are [lossy](performance.md#lossy-settings). `auto` is
    the fastest that the device has natively; a run records that choice, and keeps it."""
    language_model: PrecisionName = "float32"
    """The number format of the language model, with the same choices as `encoder`."""
    policy: Annotated[str, one_of("float32", "bfloat16", "auto")] = "float32"
    """The number format of the products in the policy's built-in image network. Its weights stay float32. `auto` is
    `bfloat16` on a processor or GPU that has it natively, and `run.json` records the learner's choice."""


class CheckpointsSettings(Section):
    every_seconds: NonNegative = 30.0
    """The time between two checkpoints. The end of a run has one too."""
    keep: Annotated[Count, Field(ge=2)] = 3
    """How many of the newest checkpoints stay."""
    replay_every_seconds: NonNegative | None = None
    """Set it to keep R2D2's replay for `resume`: it is saved this often, and whenever the run ends or is stopped."""


class EvaluationSettings(Section):
    every_steps: Positive | None = None
    """[Evaluate during training](analysis.md#evaluating) after so many env steps, and at the end."""
    episodes: Annotated[Positive, Field(le=1_000_000)] = 50
    """Fresh episodes in each of those evaluations."""


class LoggingSettings(Section):
    wandb_project: Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[^/\\#?%:]*$")] | None = None
    """Also log to Weights & Biases. It needs `pip install wandb`, and follows the `WANDB_*` variables."""
    episodes: bool = False
    """Also write a line for each training episode to [`episodes.jsonl`](run-folder.md), for a score that is no mean of
    recent episodes."""


class Experiment(Section):
    """A fully resolved experiment. Build one with `load_experiment`."""

    seed: Annotated[Count, Field(ge=0, lt=2**31)] = 0
    """A run repeats exactly on one machine, unless several runners or trials share its pool, or IMPALA or R2D2 has
    remote runners."""
    env_steps: Annotated[Positive, Field(le=10**12)] = 400_000
    """Training ends with the first batch that reaches it. An action repeat counts once."""
    env: EnvSettings
    algorithm: SerializeAsAny[AlgorithmSettings] = PPOSettings()
    policy: PolicySettings = PolicySettings()
    memory: SerializeAsAny[MemorySettings] = MemorySettings()
    exploration: SerializeAsAny[ExplorationSettings] = ExplorationSettings()
    resources: ResourcesSettings = ResourcesSettings()
    precision: PrecisionSettings = PrecisionSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    checkpoints: CheckpointsSettings = CheckpointsSettings()
    logging: LoggingSettings = LoggingSettings()

    @property
    def batch_size(self) -> int:
        """Env steps in an iteration."""
        least = self.algorithm.batch_size if isinstance(self.algorithm, IMPALASettings) else 0
        return max(self.resources.envs, least) * self.algorithm.rollout_length

    @property
    def is_grounded(self) -> bool:
        return self.policy.goal == "grounded"

    @property
    def grounding_steps(self) -> int:
        usual = min(_GROUNDING_STEPS, max(1, self.env_steps // 4))
        return (self.policy.grounding_steps or usual) if self.is_grounded else 0

    @property
    def has_other_inputs(self) -> bool:
        """Whether the policy sees anything of a frame but its pixels."""
        has_history = isinstance(self.memory, BagSettings | FrozenMemorySettings)
        return bool(self.policy.image_encoder) or has_history or self.is_grounded

    @property
    def has_auto_weighting(self) -> bool:
        return getattr(self.exploration, "weighting", None) == "auto"

    @property
    def sequence_length(self) -> int:
        """Steps in a row of PPO's batch."""
        return self.memory.length if isinstance(self.memory, CoreSettings) else 1

    @model_validator(mode="after")
    def _the_policy_has_an_input(self) -> Self:
        if self.policy.encoder == "none" and not (self.has_other_inputs or self.env.inputs):
            raise ValueError("with policy.encoder none the policy sees nothing; set policy.image_encoder")
        return self

    @model_validator(mode="after")
    def _steps_are_left_to_train(self) -> Self:
        if self.grounding_steps >= self.env_steps:
            raise ValueError(f"policy.grounding_steps count in env_steps, so they must be below {self.env_steps}")
        decay = getattr(self.exploration, "decay_steps", None)
        if decay and decay <= self.grounding_steps:
            raise ValueError(
                f"the bonus would be gone before training; raise exploration.decay_steps above {self.grounding_steps}"
            )
        return self

    @model_validator(mode="after")
    def _batches_can_be_filled(self) -> Self:
        algorithm, learners = self.algorithm, max(1, self.resources.learners)
        if (
            isinstance(algorithm, PPOSettings)
            and self.batch_size // learners // self.sequence_length < algorithm.minibatches
        ):
            unit = f"sequences of memory.length = {self.sequence_length}" if self.sequence_length > 1 else "parts"
            raise ValueError(
                f"a batch of {self.batch_size // learners} steps does not split into algorithm.minibatches = "
                f"{algorithm.minibatches} {unit}; lower that, or raise algorithm.rollout_length"
            )
        if isinstance(algorithm, R2D2Settings):
            if algorithm.batch_size % learners:
                raise ValueError(f"algorithm.batch_size must divide evenly among the {learners} learners")
            window = algorithm.burn_in + algorithm.sequence_length + algorithm.rollout_length
            if algorithm.replay_steps < (least := 2 * self.resources.envs * window):
                raise ValueError(
                    f"sequences would be overwritten before they end; raise algorithm.replay_steps to {least}"
                )
            if algorithm.learning_starts >= (sampled := self.env_steps - self.grounding_steps):
                raise ValueError(f"nothing would be learned; lower algorithm.learning_starts below {sampled}")
        return self


MODEL_KEYS = [
    *(
        (section, key)
        for section in ("memory", "exploration")
        for key in ("image_encoder", "text_encoder", "language_model")
    ),
    ("policy", "image_encoder"),
]
ACTING = ("policy", "memory")  # the sections that a trained agent needs
PLUG_IN_KEYS: dict[tuple[str, str], Role] = {
    ("policy", "encoder"): "Encoder",
    ("memory", "method"): "Core",
    ("exploration", "method"): "Bonus",
    ("exploration", "encoder"): "Encoder",
}


def without_prefixes(model: str) -> str:
    """The folder, hub id or built-in name that a model's name ends with."""
    return model.removeprefix("student:").removeprefix("random:")


def model_names(experiment: Experiment) -> list[str]:
    """The experiment's frozen models; empty if it has none."""
    return [name for section, key in MODEL_KEYS if (name := getattr(getattr(experiment, section), key, None))]


def plug_ins_of(experiment: Experiment, sections: Collection[str] = (*ACTING, "exploration")) -> dict[str, Role]:
    """The users' own classes that it names."""
    return {
        name: role
        for (section, key), role in PLUG_IN_KEYS.items()
        if section in sections and is_plug_in(name := getattr(getattr(experiment, section), key, ""))
    }
