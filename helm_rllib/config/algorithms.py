"""The `algorithm` section. PPO has P1's defaults; IMPALA and R2D2 have P2's, or else their own papers'."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from helm_rllib.config.fields import AboveZero, Fraction, LearningRate, NonNegative, Positive, Section
from helm_rllib.config.values import Count, Number, one_of

Steps = Annotated[Positive, Field(le=100_000)]


class Algorithm(Section):
    name: str
    learning_rate: LearningRate = 3e-4
    rollout_length: Steps = 128
    gamma: Fraction = 0.99
    max_gradient_norm: AboveZero = 40.0
    weight_decay: Fraction = 0.0


class ActorCritic(Algorithm):
    entropy_coefficient: NonNegative = 0.01
    final_entropy_coefficient: NonNegative | None = None
    value_coefficient: NonNegative = 0.5


class PPO(ActorCritic):
    name: str = "ppo"
    max_gradient_norm: AboveZero = 0.5
    weight_decay: Fraction = 0.01
    epochs: Annotated[Positive, Field(le=1000)] = 3
    minibatches: Positive = 8
    gae_lambda: Fraction = 0.99
    clip_range: Annotated[Number, Field(gt=0, le=1)] = 0.2
    standardise_advantages: Annotated[str, one_of("batch", "minibatch")] = "batch"
    normalise_rewards: bool = False
    reward_clip: AboveZero | None = None
    bootstrap_time_limits: bool = True


class IMPALA(ActorCritic):
    name: str = "impala"
    entropy_coefficient: NonNegative = 1e-4
    value_coefficient: NonNegative = 1.0
    policy_coefficient: NonNegative = 0.85
    batch_size: Steps = 32  # rollouts in an update


class R2D2(Algorithm):
    name: str = "r2d2"
    rollout_length: Steps = 50
    batch_size: Steps = 32  # sequences in an update
    sequence_length: Steps = 100
    overlap: Annotated[Count, Field(ge=0)] | None = None  # by default half of a sequence
    burn_in: Annotated[Count, Field(ge=0, le=100_000)] = 20
    n_step: Annotated[Positive, Field(le=1000)] = 5
    replay_steps: Positive = 500_000  # P2's 10,000 sequences, each with 50 steps of its own
    learning_starts: Positive = 5_000
    replay_ratio: Annotated[Number, Field(gt=0, le=1000)] = 4.0
    priority_exponent: Fraction = 0.9
    importance_exponent: Fraction = 0.6
    priority_mix: Fraction = 0.9
    target_update_period: Positive = 400
    epsilon: Fraction = 0.4
    epsilon_spread: NonNegative = 7.0

    @property
    def stride(self) -> int:
        return self.sequence_length - (self.sequence_length // 2 if self.overlap is None else self.overlap)

    @model_validator(mode="after")
    def _sequences_advance(self) -> Self:
        if self.stride < 1:
            raise ValueError(f"algorithm.overlap must be below algorithm.sequence_length, {self.sequence_length}")
        return self
