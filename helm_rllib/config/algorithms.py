"""The `algorithm` section. PPO has P1's defaults; IMPALA and R2D2 have P2's, or else their own papers'."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from helm_rllib.config.fields import AboveZero, Fraction, LearningRate, NonNegative, Positive, Variant
from helm_rllib.config.values import Count, Number, one_of

Steps = Annotated[Positive, Field(le=100_000)]


class AlgorithmSettings(Variant):
    name: str
    learning_rate: LearningRate = 3e-4
    """The step size of AdamW, the optimiser of the policy."""
    final_learning_rate: Fraction | None = None
    """The policy's rate moves in a straight line to this at `env_steps`."""
    rollout_length: Steps = 128
    """Steps that each env takes at a time."""
    gamma: Fraction = 0.99
    """The discount: a reward that comes one step later counts by this factor."""
    max_gradient_norm: AboveZero = 40.0
    """A gradient with a larger norm is scaled down to this one."""
    weight_decay: Fraction = 0.0
    """How strongly AdamW pulls the weights toward 0."""
    adam_epsilon: Annotated[Number, Field(gt=0, le=1)] = 1e-8
    """AdamW damps the steps of weights whose gradients are smaller than this."""


class ActorCriticSettings(AlgorithmSettings):
    entropy_coefficient: NonNegative = 0.01
    """The weight of the reward for keeping actions random. The exploration paper tunes it per method, from 2.6e-5 to
    2.4e-4."""
    final_entropy_coefficient: NonNegative | None = None
    """The coefficient moves in a straight line to this at `env_steps`."""
    value_coefficient: NonNegative = 0.5
    """The weight of the critic's loss. IMPALA halves the squared error, and PPO does not."""


class PPOSettings(ActorCriticSettings):
    name: str = "ppo"
    max_gradient_norm: AboveZero = 0.5
    weight_decay: Fraction = 0.01
    epochs: Annotated[Positive, Field(le=1000)] = 3
    """How many times PPO passes over each batch."""
    minibatches: Positive = 8
    """Into how many parts each pass splits the batch. Each part is one update."""
    gae_lambda: Fraction = 0.99
    """The λ of generalised advantage estimation. A lower one trusts the critic more, and later rewards less."""
    clip_range: Annotated[Number, Field(gt=0, le=1)] = 0.2
    """An update gains nothing from changing an action's probability by more than this share."""
    standardise_advantages: Annotated[str, one_of("batch", "minibatch")] = "batch"
    """Whether advantages get a mean of 0 and a deviation of 1 over the whole batch, or in each minibatch."""
    normalise_rewards: bool = False
    """Divide the reward, bonus included, by the running deviation of the discounted return, which moves once per batch.
    Logged returns stay raw."""
    reward_clip: AboveZero | None = None
    """The reward that is trained on is clipped to plus or minus this, after any normalising."""
    bootstrap_time_limits: bool = True
    """If false, a time limit counts as the end of all reward."""


class IMPALASettings(ActorCriticSettings):
    name: str = "impala"
    entropy_coefficient: NonNegative = 1e-4
    value_coefficient: NonNegative = 1.0
    policy_coefficient: NonNegative = 0.85
    """The weight of the policy's loss."""
    batch_size: Steps = 32
    """Rollouts in an update, at least."""


class R2D2Settings(AlgorithmSettings):
    name: str = "r2d2"
    rollout_length: Steps = 50
    batch_size: Steps = 32
    """Sequences in an update."""
    sequence_length: Steps = 100
    """The steps in a sequence of the replay. A sequence never crosses episodes."""
    overlap: Annotated[Count, Field(ge=0)] | None = None
    """How many steps two consecutive sequences share. If unset, half of one."""
    burn_in: Annotated[Count, Field(ge=0, le=100_000)] = 20
    """Earlier steps that both networks run over, from the stored state, without gradient. Only a trained memory needs
    it."""
    n_step: Annotated[Positive, Field(le=1000)] = 5
    """How many steps' rewards a target sums, before it takes the network's own estimate."""
    replay_steps: Positive = 500_000
    """Observations kept: the exploration paper's 10,000 sequences, with 50 steps of their own each."""
    learning_starts: Positive = 5_000
    """Steps in the replay before the first update."""
    replay_ratio: Annotated[Number, Field(gt=0, le=1000)] = 4.0
    """Steps trained on per env step, without burn-in or padding."""
    priority_exponent: Fraction = 0.9
    """A sequence is drawn by its priority to this power."""
    importance_exponent: Fraction = 0.6
    """How fully the loss corrects for drawing by priority, from 0 for not at all to 1."""
    priority_mix: Fraction = 0.9
    """A priority is this share of the largest error, and the rest of the mean error."""
    target_update_period: Positive = 400
    """How many updates lie between two copies of the weights to the target network."""
    epsilon: Fraction = 0.4
    """The largest chance of a random action. Env i of N has epsilon^(1 + epsilon_spread i / (N - 1))."""
    epsilon_spread: NonNegative = 7.0
    """How far the envs' chances of a random action differ. With 0, all have `epsilon`."""

    @property
    def stride(self) -> int:
        return self.sequence_length - (self.sequence_length // 2 if self.overlap is None else self.overlap)

    @model_validator(mode="after")
    def _sequences_advance(self) -> Self:
        if self.stride < 1:
            raise ValueError(f"algorithm.overlap must be below algorithm.sequence_length, {self.sequence_length}")
        return self
