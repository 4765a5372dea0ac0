"""Everything that an agent is built from, apart from its trained weights."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec

from helm_rllib.agent.policy import PolicySpec, chosen_precision
from helm_rllib.config.algorithms import IMPALASettings, R2D2Settings
from helm_rllib.config.exploration import BonusSettings
from helm_rllib.config.memory import BagSettings, CoreSettings, FrozenMemorySettings
from helm_rllib.config.modules import look_in
from helm_rllib.config.plug_ins import Records, plug_in_records
from helm_rllib.config.schema import Experiment, plug_ins_of
from helm_rllib.envs.lookup import find_spec
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.exploration.base import Bonus
from helm_rllib.exploration.pipeline import build_bonus
from helm_rllib.frozen.sources import RANDOM_PREFIX
from helm_rllib.frozen.weights import same_fingerprint
from helm_rllib.memory.history import reach
from helm_rllib.memory.summaries import new_summary, summary_shape
from helm_rllib.networks.grounder import Grounder
from helm_rllib.serving.client import FrozenClient
from helm_rllib.serving.locating import locate_models
from helm_rllib.serving.protocol import Backend, ModelInfo, Models, Session


@dataclass(frozen=True)
class AgentSpec:
    experiment: Experiment
    task: Task
    models: Models
    infos: dict[str, ModelInfo] = field(default_factory=dict)  # by role, once the models have loaded
    statistics: dict[str, np.ndarray] = field(default_factory=dict)  # of the frozen models' outputs
    from_source_run: dict[str, np.ndarray] = field(default_factory=dict)  # the bonus's parts from an earlier run
    env_spec: EnvSpec | None = None  # the driver's registration of the env, which another process may lack
    plug_ins: Records = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Whichever process receives it can then find its plug-ins."""
        vars(self).update(state)
        look_in(*(record["folder"] for record in self.plug_ins.values()), *self.task.module_folders)

    @functools.cached_property
    def policy(self) -> PolicySpec:
        experiment, memory = self.experiment, self.experiment.memory
        history_width, tape = self._width("language_model"), None
        if isinstance(memory, FrozenMemorySettings) and memory.history_components:
            history_width = min(memory.history_components, history_width)
        if isinstance(memory, BagSettings):
            history_width, tape = summary_shape(memory, self._width("memory_encoder") or self.task.spec.frame.shape[0])
        return PolicySpec(
            self.task.spec,
            experiment.policy.encoder,
            experiment.policy.encoder_settings,
            core=memory if isinstance(memory, CoreSettings) else None,
            frozen_features=self._width("policy_encoder"),
            history_width=history_width,
            tape=tape,
            has_bonus_value=experiment.has_auto_weighting
            or (isinstance(experiment.algorithm, IMPALASettings) and self.has_bonus),
            values_start_at_zero=experiment.has_auto_weighting,
            learns_q=isinstance(experiment.algorithm, R2D2Settings),
            precision=experiment.precision.policy,
            is_grounded=experiment.is_grounded,
        )

    @property
    def has_students(self) -> bool:
        return any(model.is_student for _, model in self.models)

    def for_acting(self) -> "AgentSpec":
        """Without the models that only training needs."""
        return replace(self, models=replace(self.models, bonus_encoder=None, alignment_encoder=None))

    @property
    def has_bonus(self) -> bool:
        return isinstance(self.experiment.exploration, BonusSettings)

    def new_bonus(self) -> Bonus | None:
        settings = self.experiment.exploration
        if not isinstance(settings, BonusSettings):
            return None
        task = replace(self.task.spec, frozen_features=self._width("bonus_encoder"))
        return build_bonus(settings, task, self.experiment.seed, self.statistics, self.from_source_run)

    @property
    def lowers_grounder(self) -> bool:
        return chosen_precision(self.experiment.precision.policy, torch.device("cpu")) == "bfloat16"

    def new_grounder(self) -> Grounder | None:
        return Grounder.of(self.statistics, self.lowers_grounder) if self.experiment.is_grounded else None

    def client(self, backend: Backend, name: str, envs: int) -> FrozenClient:
        steps = reach(self.infos["language_model"].layers, self.models.length) if self.models.language_model else 0
        session = Session(name, replace(self.models, alignment_encoder=None), envs, self.statistics)
        memory, summary = self.experiment.memory, None
        if isinstance(memory, BagSettings) and self.models.memory_encoder:
            summary = new_summary(memory, self.statistics, envs)
        return FrozenClient(backend, session, steps, summary)

    def model_records(self) -> dict[str, dict[str, Any]]:
        """What `run.json` keeps about the frozen models, by role."""
        return {
            role: {
                **{key: value for key, value in vars(model).items() if not key.startswith("weights")},
                "random_weights": model.teacher.name.startswith(RANDOM_PREFIX),
                **{key: getattr(self.infos[role], key) for key in ("image_size", "width", "device", "fingerprint")},
            }
            for role, model in self.models
        }

    def require_same_models(self, records: Mapping[str, Mapping[str, Any]]) -> None:
        for role, model in self.models:
            if role not in records or not same_fingerprint(self.infos[role].fingerprint, records[role]["fingerprint"]):
                raise UserError(
                    f"{model.name} no longer has the weights that this run was trained with; restore its files, or "
                    "for random weights install the package versions that run.json lists"
                )

    def _width(self, role: str) -> int:
        return self.infos[role].width if getattr(self.models, role) else 0


def plan_agent(experiment: Experiment, task: Task, revisions: dict[str, str | None]) -> AgentSpec:
    """Its models are fetched but not loaded. An id that names its module needs no registration sent."""
    return AgentSpec(
        experiment,
        task,
        locate_models(experiment, revisions, has_image=task.has_image),
        env_spec=None if ":" in experiment.env.id else find_spec(experiment.env.id),
        plug_ins=plug_in_records(plug_ins_of(experiment)),
    )
