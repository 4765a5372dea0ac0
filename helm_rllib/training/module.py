"""The RLModule: our policy, and the bonus's normaliser, which thereby reaches every runner with the weights."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from helm_rllib.agent.policy import Policy, PolicySpec
from helm_rllib.exploration.episodic import RunningMean
from helm_rllib.training.reward_scale import RunningMoments

NEXT_STATE = "next_state"


class BonusState(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mean_distance = nn.Buffer(torch.zeros(()))
        self.distances_seen = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def get(self) -> RunningMean:
        return RunningMean(float(self.mean_distance), int(self.distances_seen))

    def add(self, total: float, count: int) -> None:
        updated = self.get().plus(total, count)
        self.mean_distance.fill_(updated.mean)
        self.distances_seen.fill_(updated.count)


class AgentModule(TorchRLModule, ValueFunctionAPI):
    """Observations hold all of the policy's inputs, the LSTM's state included, so RLlib sees no recurrence."""

    def setup(self) -> None:
        self.policy = Policy(PolicySpec(**self.model_config["policy"]))
        self.bonus = BonusState()
        self.returns = RunningMoments()

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        logits, values, state = self.policy.step(batch[Columns.OBS])
        log_probabilities = logits.log_softmax(dim=-1)
        actions = torch.multinomial(log_probabilities.exp(), 1)
        return {
            Columns.ACTIONS: actions[:, 0],
            Columns.ACTION_LOGP: log_probabilities.gather(1, actions)[:, 0],
            Columns.ACTION_DIST_INPUTS: logits,
            Columns.VF_PREDS: values,
            **({} if state is None else {NEXT_STATE: state}),
        }

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        logits, values, _state = self.policy(batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: values}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        """RLlib hands back what `_forward_train` gave as embeddings, which is the values themselves."""
        return self.policy(batch[Columns.OBS])[1] if embeddings is None else embeddings
