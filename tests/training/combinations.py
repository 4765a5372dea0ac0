"""One algorithm, memory and exploration, trained for two tiny iterations."""

import math

from helm_rllib.config.exploration import METHODS, GoalNoveltySettings
from tests.helpers import WALK, tiny


def experiment_for(models, ld_run, algorithm, memory, exploration, **changes):
    """Episodes have 1, L and L + 1 steps for L = 4, and no size divides another."""
    sizes = {"resources__envs_per_runner": 3, "algorithm__rollout_length": 7}
    sizes |= {"memory__calibration_steps": 32} if memory not in ("none", "lstm", "gru") else {}
    sizes |= {"algorithm__learning_starts": 10, "algorithm__batch_size": 4} if algorithm == "r2d2" else {}
    sizes |= {"exploration__stride": 2} if exploration.endswith("ngu") else {}
    sizes |= {"exploration__source_run": str(ld_run), "exploration__source_steps": 64} if exploration == "s_ld" else {}
    needs_maps = issubclass(METHODS.get(exploration, object), GoalNoveltySettings)
    # The walk counts in the budget, at half of which the bonus has faded.
    sizes |= {"policy__goal": "grounded", "policy__grounding_steps": 64, "env_steps": 1000} if needs_maps else {}
    return tiny(
        models, memory, exploration, "tests.toy_envs:Errand" if needs_maps else WALK, algorithm, **sizes | changes
    )


def parts_without_gradient(checkpoint):
    """By Adam's moments. A changed weight would prove nothing, since weight decay moves them all."""
    moments = checkpoint.group("optimiser")
    parts = {name.partition(".")[0] for name in checkpoint.group("policy")} - {"bonus_weight"}
    reached = {name.partition(".")[0] for name in moments if name.endswith("/exp_avg_sq") and moments[name].any()}
    idle = [
        name
        for name, group in checkpoint.groups.items()
        if name.endswith("_optimiser") and not any(x.any() for key, x in group.items() if key.endswith("/exp_avg_sq"))
    ]
    return sorted(parts - reached) + idle


def check_a_gradient_step(trainer, exploration):
    row = [trainer.iterate() for _ in range(2)][-1]
    assert row["learner_updates"] > 0
    assert all(math.isfinite(value) for value in row.values() if value is not None)
    assert parts_without_gradient(trainer.checkpoint()) == []
    assert row["task_return"] == row["episode_length"]  # 1 per step, and never the bonus
    assert (row.get("bonus_size", 0) > 0) == (exploration != "none")
    return row
