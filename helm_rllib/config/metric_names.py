"""The names under which the means over episodes are logged."""

COUNTS = ("coverage", "objects_held", "objects_looked_at")  # of the 3D worlds; read without `env.metrics`
METRICS = ("task_return", "normalised_return", "success_rate", *COUNTS)

# Of a row of training's metrics, of an evaluation, of an episode's line in a CSV file, and of a result for Tune.
_TAKEN = {
    *("task_return", "normalised_return", "success_rate", "has_success", "success_is_guessed", "episode_length"),
    *("env_steps", "seconds", "learner_updates", "episodes", "runner_restarts", "entropy", "entropy_coefficient"),
    *("learning_rate", "policy_lag", "q_value", "return_std", "reward_per_step", "replay_sequences", "noisy_tv_share"),
    *("status", "seed", "greedy", "models", "video", "video_frames", "set", "made_from"),
    *("episode", "env_seed", "success", "done", "ending", "cause"),
}


def logged_name(key: str) -> str:
    """For an entry of the env's `info`. One that could be mistaken for a name of ours gets a prefix."""
    is_taken = key in _TAKEN or key.startswith(("pool_", "bonus_")) or key.endswith(("_loss", "_episodes"))
    return f"info.{key}" if is_taken else key


def count_name(metric: str) -> str:
    """Of the episodes that a mean is over. It is logged if some had no value."""
    return f"{metric}_episodes"
