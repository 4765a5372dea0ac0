"""Whether an experiment's methods can work with its env's spaces."""

from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.config.exploration import BonusSettings, GoalNoveltySettings, NoveltySettings
from helm_rllib.config.memory import AlignedMemorySettings
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.inspection import frames_repeat, gives_captions, warn_once
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError

_SPACES = {"multi_discrete": "MultiDiscrete", "multi_binary": "MultiBinary", "box": "Box"}


def require_fit(experiment: Experiment, task: Task) -> None:
    env_id, policy, memory = experiment.env.id, experiment.policy, experiment.memory
    if isinstance(experiment.algorithm, R2D2Settings) and task.action_kind != "discrete":
        raise UserError(
            f"r2d2 takes Discrete actions only, and those of {env_id} are {_SPACES[task.action_kind]}; "
            "set algorithm.name to ppo or impala"
        )
    if policy.encoder == "none" and not (experiment.has_other_inputs or task.vectors):
        raise UserError("with policy.encoder none the policy sees nothing; set policy.image_encoder")
    if experiment.is_grounded:
        _require_groundable(experiment, task)
    elif isinstance(experiment.exploration, GoalNoveltySettings):
        raise UserError(
            f"{experiment.exploration.method} must know where the goal's words are in a frame; "
            "set policy.goal to grounded"
        )
    if experiment.has_auto_weighting:
        _warn_of_an_unused_scale(experiment)
    if task.has_image:
        _require_repeats(experiment, task)
        return
    lacks = f"needs an image, and the agent sees none of {env_id}"
    if policy.image_encoder:
        raise UserError(f"policy.image_encoder {lacks}; remove that key")
    if isinstance(memory, AlignedMemorySettings):
        raise UserError(f"memory.method {memory.method} {lacks}; choose helm_v2 or gru, which take a vector")
    if getattr(experiment.exploration, "image_encoder", None):
        raise UserError(
            f"exploration.method {experiment.exploration.method} with an image_encoder {lacks}; "
            "choose vis_ngu, vis_rnd, e3b, noveld, etd, or novelty without that key, which take a vector"
        )


def _require_groundable(experiment: Experiment, task: Task) -> None:
    needs = {"an image": task.has_image, "a goal that varies": task.reads_goal}
    needs['text as info["caption"] at each reset and step'] = gives_captions(experiment.env, task)
    if lacking := [what for what, is_there in needs.items() if not is_there]:
        raise UserError(
            f"policy.goal grounded needs {' and '.join(lacking)}, which {experiment.env.id} lacks; "
            "add that to the env, or set policy.goal to words"
        )


def _require_repeats(experiment: Experiment, task: Task) -> None:
    bonus = experiment.exploration
    if not isinstance(bonus, NoveltySettings) or bonus.image_encoder:
        return
    repeats = frames_repeat(experiment.env, task)
    message = (
        f"the frames of {experiment.env.id} never repeat in an episode, or hardly, so novelty pays the same at every "
        "step; set exploration.image_encoder, for instance to clip-vit-b-32"
    )
    if repeats == "never":
        raise UserError(message)
    if repeats == "across episodes":
        warn_once(message)


def _warn_of_an_unused_scale(experiment: Experiment) -> None:
    bonus = experiment.exploration
    usual = type(bonus).model_fields["bonus_scale"].default
    if isinstance(bonus, BonusSettings) and bonus.bonus_scale != usual:
        warn_once(
            "exploration.bonus_scale has no effect while exploration.weighting is auto; set that to fixed to use it"
        )
