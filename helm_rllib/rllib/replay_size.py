"""The replay's size, which is known before the run starts."""

from helm_rllib.agent.policy import PolicySpec
from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.goals import MAX_WORDS

_STEP_BYTES = 8 + 4 + 4 + 4 + 8  # action, reward, bonus, discount, link


def replay_entries(experiment: Experiment, settings: R2D2Settings) -> int:
    """Per learner. An entry is an observation, and a run sees at most two for each step."""
    most = min(settings.replay_steps, 2 * (experiment.env_steps + 2 * experiment.batch_size))
    return -(-most // max(1, experiment.resources.learners))


def entry_bytes(policy: PolicySpec) -> int:
    goal = (4 * MAX_WORDS + 8) * policy.reads_goal
    return (
        3 * policy.height * policy.width + 8 + goal + 4 * (policy.history_width + 2 * policy.lstm_width) + _STEP_BYTES
    )
