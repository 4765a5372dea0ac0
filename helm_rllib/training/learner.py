"""RLlib's PPO learner with AdamW, and its state under our own names."""

from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor

from helm_rllib.agent.checkpoints import Arrays
from helm_rllib.config.schema import PPO
from helm_rllib.errors import RunError
from helm_rllib.training.module import AgentModule
from helm_rllib.training.ppo_batch import PPOBatch

UPDATES = "gradient_steps"


def _copied(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


class PPOLearner(PPOTorchLearner):
    @property
    def agent(self) -> AgentModule:
        module: AgentModule = self.module[DEFAULT_MODULE_ID].unwrapped()
        return module

    @property
    def settings(self) -> PPO:
        settings: PPO = self.config.learner_config_dict["settings"]
        return settings

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = list(self.agent.policy.parameters())
        optimiser = torch.optim.AdamW(parameters, weight_decay=self.settings.weight_decay, fused=True)
        self.register_optimizer(
            module_id=module_id, optimizer=optimiser, params=parameters, lr_or_lr_schedule=config.lr
        )

    def update(self, *args: Any, timesteps: dict[str, Any] | None = None, **kwargs: Any) -> Any:
        env_steps = int((timesteps or {}).get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0))
        for connector in self._learner_connector[PPOBatch]:
            connector.env_steps = env_steps
        if (final := self.settings.final_entropy_coefficient) is not None:
            # RLlib's own schedule moves only after an update, so a resumed run would begin with the first value.
            done = min(1.0, env_steps / self.config.learner_config_dict["env_steps"])
            coefficient = (1 - done) * self.config.entropy_coeff + done * final
            self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = Scheduler(
                fixed_value_or_schedule=coefficient, framework="torch", device=self._device
            )
            self.metrics.log_value((DEFAULT_MODULE_ID, "entropy_coefficient"), coefficient, window=1)
        return super().update(*args, timesteps=timesteps, **kwargs)

    def compute_loss_for_module(self, *, batch: dict[str, Any], **kwargs: Any) -> Tensor:
        real = batch[Columns.ADVANTAGES][batch[Columns.LOSS_MASK]]
        if self.settings.standardise_advantages == "minibatch" and len(real) > 1:
            batch = {**batch, Columns.ADVANTAGES: (batch[Columns.ADVANTAGES] - real.mean()) / (real.std() + 1e-8)}
        loss: Tensor = super().compute_loss_for_module(batch=batch, **kwargs)
        return loss

    def postprocess_gradients(self, gradients_dict: dict[Any, Tensor]) -> dict[Any, Tensor]:
        """Clip, and stop at a gradient that is not finite; RLlib would zero it and train on."""
        norm = torch.nn.utils.clip_grad_norm_(self.agent.policy.parameters(), self.config.grad_clip, foreach=True)
        if not norm.isfinite():
            raise RunError("training diverged: a gradient is not finite; lower algorithm.learning_rate or the rewards")
        self.metrics.log_value((DEFAULT_MODULE_ID, UPDATES), 1, reduce="sum")
        return gradients_dict

    def export_arrays(self) -> dict[str, Arrays]:
        states = self.get_optimizer().state
        moments = {
            f"{name}/{kind}": moment
            for name, parameter in self.agent.policy.named_parameters()
            for kind, moment in states.get(parameter, {}).items()
        }
        parts = {name: _copied(part.state_dict()) for name, part in self.agent.named_children()}
        return {**parts, "optimiser": _copied(moments)}

    def import_arrays(self, groups: Mapping[str, Arrays]) -> None:
        """Strictly: RLlib's own loading skips a renamed layer without a word."""
        for name, part in self.agent.named_children():
            part.load_state_dict({key: torch.tensor(array) for key, array in groups[name].items()})
        if moments := groups.get("optimiser"):
            state = {
                index: {kind: torch.tensor(moments[f"{name}/{kind}"]) for kind in ("step", "exp_avg", "exp_avg_sq")}
                for index, (name, _) in enumerate(self.agent.policy.named_parameters())
            }
            self.get_optimizer().load_state_dict({**self.get_optimizer().state_dict(), "state": state})
