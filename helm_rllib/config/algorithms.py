"""The `algorithm` section. PPO has P1's defaults; IMPALA and R2D2 have P2's, or else their own papers'."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from helm_rllib.config.fields import AboveZero, Fraction, LearningRate, NonNegative, Positive, Variant
from helm_rllib.config.values import Count, Number, one_of

Steps = Annotated[Positive, Field(le=100_000)]


class AlgorithmSettings(Variant):
    name: str
    learning_rate: LearningRate = 3e-4
    """Of AdamW."""
    final_learning_rate: Fraction | None = None
    """The policy's rate moves in a straight line to this at `env_steps`."""
    rollout_length: Steps = 128
    """Steps that each env takes at a time."""
    gamma: Fraction = 0.99
    """The discount."""
    max_gradient_norm: AboveZero = 40.0
    """Longer gradients are scaled down to it."""
    weight_decay: Fraction = 0.0
    """Of AdamW."""
    adam_epsilon: Annotated[Number, Field(gt=0, le=1)] = 1e-8
    """AdamW damps the steps of weights whose gradients are smaller than this."""


class ActorCriticSettings(AlgorithmSettings):
    entropy_coefficient: NonNegative = 0.01
    """P2 tunes it per method, from 2.6e-5 to 2.4e-4."""
    final_entropy_coefficient: NonNegative | None = None
    """The coefficient moves in a straight line to this at `env_steps`."""
    value_coefficient: NonNegative = 0.5
    """IMPALA halves the squared error, and PPO does not."""


class PPOSettings(ActorCriticSettings):
    name: str = "ppo"
    max_gradient_norm: AboveZero = 0.5
    weight_decay: Fraction = 0.01
    epochs: Annotated[Positive, Field(le=1000)] = 3
    """Passes over a batch."""
    minibatches: Positive = 8
    """Parts of a batch."""
    gae_lambda: Fraction = 0.99
    """Of the generalised advantages."""
    clip_range: Annotated[Number, Field(gt=0, le=1)] = 0.2
    """Of the probability ratio."""
    standardise_advantages: Annotated[str, one_of("batch", "minibatch")] = "batch"
    """Over what."""
    normalise_rewards: bool = False
    """Divide the reward, bonus included, by the running deviation of the discounted return, which moves once per batch.
    Logged returns stay raw."""
    reward_clip: AboveZero | None = None
    """Then clip it to plus or minus this."""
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
    """Sequences never cross episodes."""
    overlap: Annotated[Count, Field(ge=0)] | None = None
    """Of consecutive sequences. If unset, half of one."""
    burn_in: Annotated[Count, Field(ge=0, le=100_000)] = 20
    """Earlier steps that both networks run over, from the stored state, without gradient. Only a trained memory needs
    it."""
    n_step: Annotated[Positive, Field(le=1000)] = 5
    """Rewards in a target."""
    replay_steps: Positive = 500_000
    """Observations kept: P2's 10,000 sequences, with 50 steps of their own each."""
    learning_starts: Positive = 5_000
    """Steps in the replay before the first update."""
    replay_ratio: Annotated[Number, Field(gt=0, le=1000)] = 4.0
    """Steps trained on per env step, without burn-in or padding."""
    priority_exponent: Fraction = 0.9
    """A sequence is drawn by its priority to this power."""
    importance_exponent: Fraction = 0.6
    """Of the weights that correct for that."""
    priority_mix: Fraction = 0.9
    """A priority is this share of the largest error, and the rest of the mean error."""
    target_update_period: Positive = 400
    """In updates."""
    epsilon: Fraction = 0.4
    """Env i of N explores at epsilon^(1 + spread i / (N - 1))."""
    epsilon_spread: NonNegative = 7.0
    """That spread."""

    @property
    def stride(self) -> int:
        return self.sequence_length - (self.sequence_length // 2 if self.overlap is None else self.overlap)

    @model_validator(mode="after")
    def _sequences_advance(self) -> Self:
        if self.stride < 1:
            raise ValueError(f"algorithm.overlap must be below algorithm.sequence_length, {self.sequence_length}")
        return self
