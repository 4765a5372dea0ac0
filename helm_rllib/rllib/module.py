"""The RLModule: our policy, and the bonus, which thereby reaches every runner with the weights."""

import contextlib
import copy
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, ValueFunctionAPI
from torch import Tensor, nn

from helm_rllib.agent.policy import Policy
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.algorithms.q_learning import EVALUATION_EPSILON, epsilon_greedy
from helm_rllib.exploration.weighting import AutoWeighting
from helm_rllib.networks.actions import Distributions
from helm_rllib.networks.moments import RunningMoments
from helm_rllib.networks.patch_cnn import whiten_patches
from helm_rllib.rllib.internals import ModuleBase

NEXT_STATE = "next_state"
BONUS_VALUES = "bonus_values"
Q_VALUES = "q_values"


class TargetNetwork(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = copy.deepcopy(policy).requires_grad_(False)
        self.updates = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def count_update(self, online: Policy, period: int) -> None:
        if int(self.updates.add_(1)) % period == 0:
            self.policy.load_state_dict(online.state_dict())


class AgentModule(ModuleBase, ValueFunctionAPI, InferenceOnlyAPI):
    """Observations hold all of the policy's inputs, a core's state included, so RLlib sees no recurrence."""

    def setup(self) -> None:
        spec: AgentSpec = self.model_config["agent"]
        self.policy = Policy(spec.policy)
        for name, encoder in self.policy.encoders.items():
            whiten_patches(encoder, name, spec.statistics)
        self.distributions = Distributions(spec.task.spec.actions)
        self.bonus = spec.new_bonus()
        if self.bonus is not None:
            self.normaliser = self.bonus.normaliser()
        self.weighting: AutoWeighting | None = None
        if self.bonus is not None and spec.experiment.has_auto_weighting:
            self.weighting = (self.bonus.auto_weighting or AutoWeighting)(spec.experiment, spec.task.spec.actions)
        self.tables: dict[str, Tensor] = {}  # inputs that all of a batch's rows point into
        self.returns = RunningMoments()
        self.epsilons = torch.tensor([EVALUATION_EPSILON])  # a training runner sets one for each of its envs
        if self.policy.spec.learns_q:
            self.target = TargetNetwork(self.policy)

    def get_inference_action_dist_cls(self) -> Distributions:
        return self.distributions

    get_exploration_action_dist_cls = get_train_action_dist_cls = get_inference_action_dist_cls

    def get_non_inference_attributes(self) -> list[str]:
        return ["target"] if self.policy.spec.learns_q else []

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """RLlib calls this if there are several learners. Ours average their gradients themselves."""
        return contextlib.nullcontext()

    def act(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        logits, values, state = self.policy.step(batch[Columns.OBS])
        if self.policy.spec.learns_q:
            logits = epsilon_greedy(logits, self.epsilons.to(logits.device))
        distribution = self.distributions.from_logits(logits)
        actions = distribution.sample()
        return {
            Columns.ACTIONS: actions,
            Columns.ACTION_LOGP: distribution.logp(actions),
            Columns.ACTION_DIST_INPUTS: logits,
            Columns.VF_PREDS: values[:, 0],
            **({BONUS_VALUES: values[:, 1]} if self.weighting and not self.policy.spec.learns_q else {}),
            **({} if state is None else {NEXT_STATE: state}),
        }

    def outputs_for_loss(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        if self.policy.spec.learns_q:
            return {Q_VALUES: self.policy.q_by_head(batch[Columns.OBS])}
        logits, values, _state = self.policy({**batch[Columns.OBS], **self.tables})
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.VF_PREDS: values, Columns.EMBEDDINGS: values}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        """The task's. RLlib hands back what `outputs_for_loss` gave as embeddings, which is the values themselves."""
        return (self.outputs_for_loss(batch)[Columns.VF_PREDS] if embeddings is None else embeddings)[..., 0]
