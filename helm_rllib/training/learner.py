"""RLlib's PPO learner with AdamW, and its state under our own names."""

from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from helm_rllib.agent.checkpoints import Arrays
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

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = list(self.agent.policy.parameters())
        optimiser = torch.optim.AdamW(parameters, weight_decay=config.learner_config_dict["weight_decay"], fused=True)
        self.register_optimizer(
            module_id=module_id, optimizer=optimiser, params=parameters, lr_or_lr_schedule=config.lr
        )

    def update(self, *args: Any, timesteps: dict[str, Any] | None = None, **kwargs: Any) -> Any:
        for connector in self._learner_connector[PPOBatch]:
            connector.env_steps = int((timesteps or {}).get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0))
        return super().update(*args, timesteps=timesteps, **kwargs)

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
        return {
            "policy": _copied(self.agent.policy.state_dict()),
            "bonus": _copied(self.agent.bonus.state_dict()),
            "optimiser": _copied(moments),
        }

    def import_arrays(self, groups: Mapping[str, Arrays]) -> None:
        """Strictly: RLlib's own loading skips a renamed layer without a word."""
        for name, part in (("policy", self.agent.policy), ("bonus", self.agent.bonus)):
            part.load_state_dict({key: torch.tensor(array) for key, array in groups[name].items()})
        if moments := groups.get("optimiser"):
            state = {
                index: {kind: torch.tensor(moments[f"{name}/{kind}"]) for kind in ("step", "exp_avg", "exp_avg_sq")}
                for index, (name, _) in enumerate(self.agent.policy.named_parameters())
            }
            self.get_optimizer().load_state_dict({**self.get_optimizer().state_dict(), "state": state})
