"""What the learners of all algorithms share: the rewards, AdamW, several learners, and state under our own names."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from helm_rllib.config.algorithms import ActorCriticSettings
from helm_rllib.config.schema import ACTING, Experiment, plug_ins_of
from helm_rllib.cores import sharing_cores
from helm_rllib.errors import RunError
from helm_rllib.networks.optimiser import Adam
from helm_rllib.networks.state import copied, load_into
from helm_rllib.rllib import collectives
from helm_rllib.rllib.connectors import Batch, Episodes
from helm_rllib.rllib.internals import LearnerBase
from helm_rllib.rllib.module import AgentModule
from helm_rllib.rllib.rewards import Rewards, RewardSource
from helm_rllib.storage.checkpoints import Arrays

UPDATES = "gradient_steps"
METRICS_KEY = "helm_rllib"  # the metrics that go into a run's rows
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class AgentLearner(LearnerBase):
    """A subclass turns fresh episodes into batches, and gives the loss of one."""

    env_steps = 0

    @property
    def agent(self) -> AgentModule:
        module: AgentModule = self.module[DEFAULT_MODULE_ID]
        return module

    @property
    def experiment(self) -> Experiment:
        experiment: Experiment = self.config.learner_config_dict["experiment"]
        return experiment

    @property
    def entropy_coefficient(self) -> float:
        settings, first = self.experiment.algorithm, float(self.config.entropy_coeff)
        if not isinstance(settings, ActorCriticSettings) or settings.final_entropy_coefficient is None:
            return first
        return self._scheduled("entropy_coefficient", first, settings.final_entropy_coefficient)

    def _scheduled(self, name: str, first: float, final: float) -> float:
        """RLlib's own schedules move only after an update, so a resumed run would begin with the first value."""
        done = min(1.0, self.env_steps / self.experiment.env_steps)
        self.log(**{name: (value := (1 - done) * first + done * final)})
        return value

    def batches(self, episodes: Episodes, rewards: Rewards) -> Iterator[Batch]:
        """Each is trained on before the next is asked for. All learners must give the same number."""
        raise NotImplementedError

    def log(self, **values: Any) -> None:
        for name, value in values.items():
            number = float(value.detach() if isinstance(value, Tensor) else value)
            self.metrics.log_value((DEFAULT_MODULE_ID, METRICS_KEY, name), number, window=1)

    def tensors(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        return {name: torch.as_tensor(array, device=self.device) for name, array in arrays.items()}

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters, settings = list(self.agent.policy.parameters()), self.experiment.algorithm
        optimiser = Adam(
            parameters,
            weight_decay=settings.weight_decay,
            decoupled_weight_decay=True,
            eps=settings.adam_epsilon,
            fused=True,
        )
        rate = config.lr if settings.final_learning_rate is None else None  # RLlib would restore it after each batch
        self.register_optimizer(module_id=module_id, optimizer=optimiser, params=parameters, lr_or_lr_schedule=rate)
        self.reward_source = RewardSource(self.experiment, self.agent)
        for name, other, _ in self._bonus_optimisers():
            self.register_optimizer(
                module_id=module_id,
                optimizer_name=f"bonus_{name}",
                optimizer=other,
                params=other.param_groups[0]["params"],
            )

    def join_other_learners(self) -> None:
        collectives.copy_from_first(self.agent)

    @sharing_cores()
    def update(self, *, training_data: Any, timesteps: dict[str, Any], **options: Any) -> Any:
        self.env_steps = int(timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME])
        self.mark_weights_as_newer()  # the bonus's move even if no batch follows
        self.metrics.log_value((DEFAULT_MODULE_ID, UPDATES), 0, reduce="sum")
        if (final := self.experiment.algorithm.final_learning_rate) is not None:
            self.get_optimizer().param_groups[0]["lr"] = self._scheduled("learning_rate", self.config.lr, final)
        rewards = self.reward_source(training_data.episodes, self.env_steps)
        self.log(**rewards.logged)
        for batch in self.batches(training_data.episodes, rewards):
            whole = MultiAgentBatch({DEFAULT_MODULE_ID: (rows := SampleBatch(batch))}, len(rows))
            self.train_on(whole, timesteps=timesteps, **options)
        return self.metrics.reduce()

    def postprocess_gradients(self, gradients_dict: dict[Any, Tensor]) -> dict[Any, Tensor]:
        """Clip, and stop at a gradient that is not finite; RLlib would zero it and train on."""
        collectives.average_gradients(self.agent.policy.parameters())
        norm = torch.nn.utils.clip_grad_norm_(self.agent.policy.parameters(), self.config.grad_clip, foreach=True)
        if not norm.isfinite():
            suspects = "".join(f", or check {name}" for name in plug_ins_of(self.experiment, ACTING))
            raise RunError(
                f"training diverged: a gradient is not finite; lower algorithm.learning_rate or the rewards{suspects}"
            )
        self.metrics.log_value((DEFAULT_MODULE_ID, UPDATES), int(collectives.rank() == 0), reduce="sum")
        return gradients_dict

    def export_arrays(self) -> dict[str, Arrays]:
        groups = {name: copied(part.state_dict()) for name, part in self.agent.named_children()}
        for group, optimiser, names in self._optimisers():
            states = optimiser.state_dict()["state"]
            groups[group] = copied(
                {f"{names[i]}/{kind}": state[kind] for i, state in states.items() for kind in _MOMENTS}
            )
        return groups

    def import_arrays(self, groups: Mapping[str, Arrays]) -> None:
        for name, part in self.agent.named_children():
            load_into(part, groups.get(name, {}))
        for group, optimiser, names in self._optimisers():
            if moments := groups.get(group):
                state = {
                    i: {kind: torch.tensor(moments[f"{name}/{kind}"]) for kind in _MOMENTS}
                    for i, name in enumerate(names)
                    if f"{name}/step" in moments  # a plug-in's parameter may never have had a gradient
                }
                optimiser.load_state_dict({**optimiser.state_dict(), "state": state})

    def _optimisers(self) -> Iterator[tuple[str, torch.optim.Optimizer, list[str]]]:
        """Each with its group in a checkpoint, and the names of its parameters."""
        yield "optimiser", self.get_optimizer(), [name for name, _ in self.agent.policy.named_parameters()]
        for name, optimiser, names in self._bonus_optimisers():
            yield f"{name}_optimiser", optimiser, names

    def _bonus_optimisers(self) -> Iterator[tuple[str, torch.optim.Optimizer, list[str]]]:
        if training := self.reward_source.training:
            for name, part in training.parts.items():
                names = [key for key, parameter in part.network.named_parameters() if parameter.requires_grad]
                yield name, training.optimisers[name], names
