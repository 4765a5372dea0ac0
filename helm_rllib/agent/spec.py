"""Everything that an agent is built from, apart from its trained weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import psutil
from gymnasium.envs.registration import EnvSpec

from helm_rllib.agent.policy import PolicySpec
from helm_rllib.config.algorithms import IMPALASettings, R2D2Settings
from helm_rllib.config.exploration import Bonus, CaptionEpisodic, Episodic, ImageEpisodic, Lifelong, VisualEpisodic
from helm_rllib.config.schema import (
    AlignedMemorySettings,
    EncoderMemorySettings,
    Experiment,
    FrozenMemorySettings,
    LstmMemory,
    PoolSettings,
)
from helm_rllib.envs.lookup import find_spec
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.exploration.state import BonusSpec
from helm_rllib.frozen.devices import choose_device, usable_memory
from helm_rllib.frozen.sources import RANDOM_PREFIX, Use, locate
from helm_rllib.frozen.weights import same_fingerprint
from helm_rllib.memory.history import reach
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.serving.client import FrozenClient
from helm_rllib.serving.protocol import PIXELS, Backend, ModelInfo, Models, ModelSpec, Session
from helm_rllib.serving.server import FrozenServer, InProcess


@dataclass(frozen=True)
class AgentSpec:
    experiment: Experiment
    task: Task
    models: Models
    infos: dict[str, ModelInfo] = field(default_factory=dict)  # by role
    statistics: dict[str, np.ndarray] = field(default_factory=dict)  # of the bridge and the history
    given: dict[str, np.ndarray] = field(default_factory=dict)  # the bonus's parts from an earlier run
    env_spec: EnvSpec | None = None  # the driver's registration of the env, which another process may lack

    @property
    def policy(self) -> PolicySpec:
        task, memory, algorithm = self.task, self.experiment.memory, self.experiment.algorithm
        return PolicySpec(
            task.height,
            task.width,
            task.actions,
            self.experiment.policy.encoder,
            task.reads_goal,
            history_width=self.infos["language_model"].width if self.models.language_model else 0,
            lstm_width=memory.hidden_size if isinstance(memory, LstmMemory) else 0,
            skips_lstm=not isinstance(memory, LstmMemory) or memory.skip_connection,
            gradient_steps=memory.length if isinstance(memory, LstmMemory) else 0,
            has_bonus_value=isinstance(algorithm, IMPALASettings) and isinstance(self.experiment.exploration, Bonus),
            learns_q=isinstance(algorithm, R2D2Settings),
        )

    @property
    def bonus(self) -> BonusSpec:
        task, settings = self.task, self.experiment.exploration
        factor = "pixels" if isinstance(settings, Episodic) and settings.lifelong_factor else None
        return BonusSpec(
            task.height,
            task.width,
            task.actions,
            getattr(settings, "encoder", BonusSpec.encoder),
            derive_seed(self.experiment.seed, Stream.BONUS),
            controllable=isinstance(settings, VisualEpisodic),
            lifelong=settings.predicts if isinstance(settings, Lifelong) else factor,
            given=self.given,
        )

    def client(self, backend: Backend, name: str, envs: int) -> FrozenClient:
        steps = reach(self.infos["language_model"].layers, self.models.length) if self.models.language_model else 0
        return FrozenClient(
            backend, Session(name, replace(self.models, alignment_encoder=None), envs, self.statistics), steps
        )

    def without_bonus(self) -> "AgentSpec":
        return replace(self, models=replace(self.models, bonus_encoder=None))

    def model_records(self) -> dict[str, dict[str, Any]]:
        """What `run.json` keeps about the frozen models, by role."""
        return {
            role: {
                **vars(spec),
                "random_weights": spec.name.startswith(RANDOM_PREFIX),
                **{key: getattr(self.infos[role], key) for key in ("image_size", "width", "device", "fingerprint")},
            }
            for role, spec in self.models
        }

    def require_same_models(self, records: Mapping[str, Mapping[str, Any]]) -> None:
        for role, spec in self.models:
            if not same_fingerprint(self.infos[role].fingerprint, records[role]["fingerprint"]):
                raise UserError(
                    f"{spec.name} no longer has the weights that this run was trained with; restore its files, or "
                    "for random weights install the package versions that run.json lists"
                )


def locate_models(experiment: Experiment, revisions: dict[str, str | None], training: bool = True) -> Models:
    """The models for training, or for acting alone. One that `revisions` lacks is downloaded, and is added there."""
    memory, exploration, precision = experiment.memory, experiment.exploration, experiment.precision

    def pinned(name: str, use: Use, precision: str, image_size: int | None = None) -> ModelSpec:
        if name not in revisions:
            revisions[name] = locate(name, use=use).revision
        return ModelSpec(name, revisions[name], precision, image_size, use)

    models = Models()
    if isinstance(memory, FrozenMemorySettings):
        encoder = PIXELS
        if isinstance(memory, EncoderMemorySettings):
            encoder = pinned(memory.image_encoder, "image", precision.encoder, memory.image_size)
        language = replace(pinned(memory.language_model, "language", precision.language_model), layers=memory.layers)
        models = Models(encoder, language, length=memory.length)
        if training and isinstance(memory, AlignedMemorySettings):
            if not memory.text_encoder and not locate(encoder.name, encoder.revision).has_text_tower:
                raise UserError(
                    f"shelm maps through the image encoder's text tower, and {encoder.name} has none; choose a CLIP, "
                    "or name the text encoder that was trained with it as memory.text_encoder"
                )
            models = replace(models, alignment_encoder=pinned(memory.text_encoder or encoder.name, "text", "float32"))
    if training and isinstance(exploration, ImageEpisodic):
        encoder = pinned(exploration.image_encoder, "image", precision.encoder, exploration.image_size)
        models = replace(models, bonus_encoder=encoder)
    if training and isinstance(exploration, CaptionEpisodic):
        models = replace(models, bonus_encoder=pinned(exploration.text_encoder, "text", "float32"))
    return models


def plan_agent(experiment: Experiment, task: Task, revisions: dict[str, str | None]) -> AgentSpec:
    """A blueprint whose models are fetched but not loaded. An id that names its module needs no registration sent."""
    spec = None if ":" in experiment.env.id else find_spec(experiment.env.id)
    return AgentSpec(experiment, task, locate_models(experiment, revisions), env_spec=spec)


def build_server(device_setting: str, pool: PoolSettings, host_bytes: int, gpu_share: float = 1.0) -> FrozenServer:
    device = choose_device(device_setting)
    limit = int(pool.memory_gb * 1e9) if pool.memory_gb else usable_memory(device, host_bytes, gpu_share)
    return FrozenServer(device, limit, int(pool.cache_mb * 1e6))


def in_process_backend(device_setting: str, pool: PoolSettings) -> InProcess:
    return InProcess(build_server(device_setting, pool, psutil.virtual_memory().available))
