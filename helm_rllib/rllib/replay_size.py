"""The replay's size, which is known before the run starts."""

import math

from helm_rllib.agent.policy import PolicySpec
from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.config.schema import Experiment

_STEP_BYTES = 8 + 4 + 4 + 4 + 8  # action, reward, bonus, discount, link


def replay_entries(experiment: Experiment, settings: R2D2Settings) -> int:
    """Per learner. An entry is an observation, and a run sees at most two for each step."""
    most = min(settings.replay_steps, 2 * (experiment.env_steps + 2 * experiment.batch_size))
    return -(-most // max(1, experiment.resources.learners))


def entry_bytes(policy: PolicySpec) -> int:
    inputs = sum(math.prod(entry.shape) * (1 if entry.kind == "image" else 4) for entry in policy.inputs.values())
    return inputs + 8 * len(policy.repeating) + _STEP_BYTES + 4 * policy.has_bonus_value
