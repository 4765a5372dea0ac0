"""The rules by which `try` turns a survey of an env into settings. None of them reads the env's name."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from helm_rllib.config.memory import METHODS, CoreSettings
from helm_rllib.config.plug_ins import is_plug_in
from helm_rllib.config.schema import Experiment, model_names
from helm_rllib.config.values import parse_count
from helm_rllib.envs.survey import SURVEY_STEPS, Survey

ENCODER = "clip-vit-b-32"
_ENVS = 32
_CELLS = {name for name, settings in METHODS.items() if issubclass(settings, CoreSettings)}
_RARE_SIGNALS = SURVEY_STEPS // 100
_FEW_NEW_FRAMES = 1 / 3  # grids show under a quarter, and 3D worlds about half
_OFTEN_SOLVED = 0.05
_SHORT_EPISODE = 20
_TIME_LIMIT = 1000
_RUNNERS, _CPUS_FOR_RUNNERS, _SLOW_STEP_SECONDS = 4, 8, 5e-4
_KEYS_OF = {
    "episodes": ("env.max_episode_steps",),
    "inputs": ("policy.",),
    "memory": ("memory.",),
    "bonus": ("exploration.",),
    "learning": ("algorithm.",),
    "length": ("env_steps",),
    "machine": ("resources.", "precision."),
}


@dataclass(frozen=True)
class Choice:
    part: str
    what: str
    reason: str
    settings: dict[str, Any]  # by dotted key


def choose(facts: Survey, cpus: int, own: Mapping[str, Any]) -> list[Choice]:
    """`own` is the user's settings, by dotted key. They are not applied here, but the choices make way for them."""
    if _name(own, "policy.goal", "grounded") != "grounded":
        facts = replace(facts, captions_name_goals=False)
    memory, bonus = _giving_way(_memory(facts), own), _giving_way(_bonus(facts), own)
    if _name(own, "memory.method") in _CELLS:
        memory = replace(memory, settings=memory.settings | {"memory.length": _gradient_steps(facts)})
    learning = _learning(facts, memory.settings | bonus.settings | dict(own))
    before, after = (_episodes(facts), _inputs(facts)), (learning, _length(facts), _machine(facts, cpus, own))
    return [
        *(_giving_way(choice, own) for choice in before if choice),
        memory,
        bonus,
        *(_giving_way(choice, own) for choice in after),
    ]


def _name(settings: Mapping[str, Any], key: str, default: str = "none") -> str:
    return str(settings.get(key, default)).lower()


def _giving_way(choice: Choice, own: Mapping[str, Any]) -> Choice:
    changes = [f"{key}={value}" for key, value in own.items() if key.startswith(_KEYS_OF[choice.part])]
    if not changes:
        return choice
    # Another method starts from its own defaults: a recurrent cell's `length` is no language model's.
    others = [
        key for key in ("memory.method", "exploration.method") if own.get(key) not in (None, choice.settings.get(key))
    ]
    sections = tuple(key.removesuffix("method") for key in others)
    settings = {key: value for key, value in choice.settings.items() if not key.startswith(sections)}
    return Choice(choice.part, "as you set it", f"{', '.join(changes)}; otherwise: {choice.what}", settings)


def _rewards_are_rare(facts: Survey) -> bool:
    return facts.signals < _RARE_SIGNALS


def _is_like_a_grid(facts: Survey) -> bool:
    return facts.task.has_image and facts.new_share < _FEW_NEW_FRAMES


def _is_often_solved(facts: Survey) -> bool:
    return (facts.success_rate or 0) >= _OFTEN_SOLVED


def _is_about_the_goal(facts: Survey) -> bool:
    """A grid that random play seldom solves is barred by walls, which no map shows, and `novelty` serves it well."""
    can_be_grounded = facts.task.has_image and facts.task.reads_goal and facts.captions_name_goals
    return can_be_grounded and (_is_often_solved(facts) or not _is_like_a_grid(facts))


def _episodes(facts: Survey) -> Choice | None:
    """An agent that learns to survive would never end an episode."""
    if facts.has_time_limit:
        return None
    limit = max(_TIME_LIMIT, 10 * facts.longest_episode)
    reason = "the env declares no time limit, and random play met none"
    return Choice("episodes", f"cut at {limit:,} steps", reason, {"env.max_episode_steps": limit})


def _inputs(facts: Survey) -> Choice:
    task = facts.task
    if _is_about_the_goal(facts):
        settings = {"policy.goal": "grounded", "policy.encoder": "none"}
        return Choice("inputs", "maps of the goal's words", "the goal varies, and captions use its words", settings)
    seen = [f"{task.height}x{task.width} pixels"] * task.has_image + ["the goal"] * task.reads_goal
    seen += [f"{sum(task.vectors.values())} numbers"] * bool(task.vectors)
    reason = "the rest may leak hidden state; env.inputs adds it" if task.left_out else "that is all the env gives"
    return Choice("inputs", " and ".join(seen), reason, {"policy.encoder": "patch_cnn"} if task.has_image else {})


def _memory(facts: Survey) -> Choice:
    if _is_about_the_goal(facts):
        return Choice("memory", "none", "the maps show where the goal is", {})
    if _rewards_are_rare(facts) and _is_like_a_grid(facts):
        method = "trail"
        reason = f"rewards are too rare to train one, and the encoder need see only {facts.new_share:.0%} of the frames"
        if facts.has_briefing:
            method, reason = "tape", "an episode opens with frames that no action changes, so their order may matter"
        settings = {"memory.method": method, "memory.image_encoder": ENCODER}
        return Choice("memory", f"{method} of {ENCODER}", reason, settings)
    length = _gradient_steps(facts)
    reason = "rewards are common enough to train one"
    if _rewards_are_rare(facts):
        reason = "a frozen encoder would be slow on so many new frames" if facts.task.has_image else "there is no image"
    return Choice("memory", f"gru over {length} steps", reason, {"memory.method": "gru", "memory.length": length})


def _gradient_steps(facts: Survey) -> int:
    """Short episodes are spanned whole."""
    return next((length for length in (8, 16, 32, 64) if 0 < facts.longest_episode <= length), 32)


def _bonus(facts: Survey) -> Choice:
    found = f"{facts.signals:,} of {SURVEY_STEPS:,} random steps told better play from worse"
    has_a_measure = _is_like_a_grid(facts) or not facts.task.has_image  # of novelty, without a frozen encoder
    if has_a_measure and facts.only_costs:
        reason = "random play met only costs, so there may be a goal that it never found"
        return Choice("bonus", "novelty", reason, {"exploration.method": "novelty"})
    if not _rewards_are_rare(facts):
        return Choice("bonus", "none", found, {})
    if _is_about_the_goal(facts):
        if _is_often_solved(facts):
            return Choice("bonus", "none", f"random play succeeds in {facts.success_rate:.0%} of episodes", {})
        return Choice("bonus", "goal_novelty", found, {"exploration.method": "goal_novelty"})
    if _is_like_a_grid(facts) and facts.has_briefing and facts.signals:
        return Choice("bonus", "none", f"{found}, and what there is to see is shown unasked", {})
    if has_a_measure:
        return Choice("bonus", "novelty", found, {"exploration.method": "novelty"})
    if facts.signals:
        return Choice("bonus", "none", f"{found}, and novelty is unproven where most frames are new", {})
    settings = {"exploration.method": "travel_novelty", "exploration.image_encoder": f"student:{ENCODER}"}
    return Choice("bonus", f"travel_novelty on a student of {ENCODER}", f"{found}, and most frames are new", settings)


def _reach(methods: Mapping[str, Any]) -> int:
    """Of a trained memory's gradient. A length that is no count is refused later, with the other settings."""
    if _name(methods, "memory.method") in _CELLS or is_plug_in(methods.get("memory.method")):
        with contextlib.suppress(ValueError):
            return parse_count(methods.get("memory.length", 0))
    return 0


def _learning(facts: Survey, methods: Mapping[str, Any]) -> Choice:
    """It suits the methods that will run, whoever chose them. No gradient reaches back past its rollout."""
    has_bonus = _name(methods, "exploration.method") != "none"
    rollout = max(32, _reach(methods))
    settings: dict[str, Any] = {
        "learning_rate": 1e-3,
        "adam_epsilon": 1e-5,
        "rollout_length": rollout,
        "minibatches": 4,
    }
    if has_bonus or _is_about_the_goal(facts):
        settings |= {"gamma": 0.97, "gae_lambda": 0.9}
        reason = "a bonus pays all along the way" if has_bonus else "the goal is near"
    else:
        settings |= {"gamma": 0.99, "gae_lambda": 0.95, "normalise_rewards": True}
        reason = "the rewards are rescaled, so their size does not matter"
    if not has_bonus:
        settings |= {"final_learning_rate": 0}
    what = f"PPO, discount {settings['gamma']}, rollouts of {rollout} steps"
    return Choice("learning", what, reason, {f"algorithm.{key}": value for key, value in settings.items()})


def _length(facts: Survey) -> Choice:
    is_short = 0 < facts.longest_episode <= _SHORT_EPISODE and not _rewards_are_rare(facts)
    steps = 50_000 if is_short else 200_000
    reason = "episodes are short, and rewards common" if is_short else "a first look; --set env_steps gives more"
    return Choice("length", f"{steps:,} env steps", reason, {"env_steps": steps})


def _machine(facts: Survey, cpus: int, own: Mapping[str, Any]) -> Choice:
    runners = _RUNNERS if cpus >= _CPUS_FOR_RUNNERS and facts.step_seconds >= _SLOW_STEP_SECONDS else 0
    asked = own.get("resources.env_runners")
    sharers = asked if isinstance(asked, int) else runners  # the batch keeps its size with the user's runners too
    settings = {
        "resources.env_runners": runners,
        "resources.envs_per_runner": max(1, _ENVS // max(1, sharers)),
        "precision.policy": "auto",
        "precision.encoder": "auto",
    }
    what = f"{f'{runners} processes' if runners else 'one process'} of {_ENVS // max(1, runners)} envs, precision auto"
    why = f"it has {cpus} CPU{'s' * (cpus != 1)}, and a step takes {1000 * facts.step_seconds:.2g} ms"
    return Choice("machine", what, why, settings)


def estimated_seconds(facts: Survey, experiment: Experiment) -> float:
    """Within a factor of three, without downloads. The costs are those of one core with bfloat16."""
    task = facts.task
    per_step = facts.step_seconds / max(1, experiment.resources.env_runners) + 2e-4
    if task.has_image:
        per_step += 8e-4 * task.height * task.width / 56**2
    fitting = 300 if experiment.is_grounded else 0
    for name in set(model_names(experiment)):
        if name.startswith("student:"):
            fitting += 400
        else:
            per_step += 0.03 * facts.new_share
    return 30 + fitting + per_step * experiment.env_steps
