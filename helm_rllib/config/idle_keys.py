"""Settings that an experiment has no use for, so that a grid runs no trial twice."""

from typing import Any

from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.config.memory import CoreSettings, FrozenMemorySettings
from helm_rllib.config.overrides import apply_overrides
from helm_rllib.config.schema import Experiment, PoolSettings, PrecisionSettings, ResourcesSettings, model_names
from helm_rllib.config.validation import validate_experiment


def without_unused(experiment: Experiment, imports: bool = True) -> tuple[Experiment, tuple[str, ...]]:
    """The experiment with defaults for what it has no use for, and those keys."""
    defaults: dict[str, Any] = {}
    if not isinstance(experiment.memory, FrozenMemorySettings):
        defaults["precision.language_model"] = PrecisionSettings().language_model
    if not any(
        getattr(getattr(experiment, name), "image_encoder", None) for name in ("policy", "memory", "exploration")
    ):
        defaults["precision.encoder"] = PrecisionSettings().encoder
    if not model_names(experiment):
        defaults["resources.device"] = ResourcesSettings().device
        defaults["resources.overlap"] = ResourcesSettings().overlap
        defaults |= {f"resources.pool.{name}": value for name, value in PoolSettings().model_dump().items()}
    defaults |= {key: _default_of(experiment, key) for key in _idle_keys(experiment)}
    if not experiment.resources.learners:
        defaults["resources.cpus_per_learner"] = ResourcesSettings().cpus_per_learner
    if not experiment.resources.env_runners:
        defaults["resources.cpus_per_runner"] = ResourcesSettings().cpus_per_runner
    if any(value_at(experiment, key) != value for key, value in defaults.items()):
        experiment = validate_experiment(apply_overrides(experiment.model_dump(), defaults), str, imports=imports)
    return experiment, tuple(defaults)


def _idle_keys(experiment: Experiment) -> list[str]:
    """Those that a method has, but uses only together with another setting."""
    keys = [f"{name}.{key}" for name in ("memory", "exploration") for key in getattr(experiment, name).idle_keys()]
    if isinstance(experiment.algorithm, R2D2Settings) and not isinstance(experiment.memory, CoreSettings):
        keys.append("algorithm.burn_in")
    if not isinstance(experiment.algorithm, R2D2Settings):
        keys.append("checkpoints.replay_every_seconds")
    if not experiment.policy.image_encoder:
        keys.append("policy.image_size")
    if not experiment.is_grounded:
        keys.append("policy.grounding_steps")
    if not experiment.evaluation.every_steps:
        keys.append("evaluation.episodes")
    return keys


def _default_of(experiment: Experiment, key: str) -> Any:
    section, _, name = key.partition(".")
    return type(getattr(experiment, section)).model_fields[name].get_default(call_default_factory=True)


def value_at(experiment: Experiment, key: str) -> Any:
    value: Any = experiment.model_dump(include={key.partition(".")[0]})
    for part in key.split("."):
        value = value[part]
    return value
