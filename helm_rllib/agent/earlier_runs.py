"""The parts of a bonus that come from an earlier run: a frozen controllable state, or S-LD's captions."""

import contextlib
import math
from collections.abc import Callable

import numpy as np
import torch

from helm_rllib.agent.acting import BatchedAgent, TrainedRun, choose_action
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.config.exploration import ShuffledExploration, VisualEpisodic
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.goals import word_codes
from helm_rllib.envs.task import Task, build_env, caption_in
from helm_rllib.errors import UserError
from helm_rllib.exploration.shuffled_captions import ShuffledCaptions
from helm_rllib.exploration.transitions import padded
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.networks.distinct import distinct_frames
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.storage.checkpoints import Arrays, newest_checkpoint
from helm_rllib.storage.run_folder import RunFolder

_ENVS = 16


def check_source_run(experiment: Experiment, task: Task) -> None:
    exploration = experiment.exploration
    if not isinstance(exploration, VisualEpisodic | ShuffledExploration) or not exploration.source_run:
        return
    folder, method = RunFolder(exploration.source_run), "ld" if exploration.method == "s_ld" else exploration.method
    earlier, where = folder.experiment().exploration, f"exploration.source_run {folder.path}"
    if earlier.method != method:
        raise UserError(f"{where} was trained with {earlier.method}; {exploration.method} needs a run of {method}")
    if newest_checkpoint(folder.checkpoints).progress["env_steps"] == 0:
        raise UserError(f"{where} has not trained yet; wait for it, or resume it")
    theirs = Task(**folder.record()["task"])
    if (theirs.height, theirs.width, theirs.actions) != (task.height, task.width, task.actions):
        raise UserError(f"{where} has other frames or actions than {experiment.env.id}; give a run on a like task")
    if isinstance(earlier, VisualEpisodic) and earlier.encoder != exploration.encoder:
        raise UserError(f"{where} has the encoder {earlier.encoder}; set exploration.encoder to that")


def given_arrays(spec: AgentSpec, announce: Callable[[str], object]) -> Arrays:
    """They are saved with each checkpoint, so the earlier run is needed only at the start."""
    exploration = spec.experiment.exploration
    if isinstance(exploration, ShuffledExploration):
        return _shuffled(spec, exploration, announce)
    if not isinstance(exploration, VisualEpisodic) or not exploration.source_run:
        return {}
    bonus = newest_checkpoint(RunFolder(exploration.source_run).checkpoints).group("bonus")
    return {name: array for name, array in bonus.items() if name.startswith("controllable.")}


def _shuffled(spec: AgentSpec, settings: ShuffledExploration, announce: Callable[[str], object]) -> Arrays:
    seed, task = spec.experiment.seed, spec.task
    images, texts = visits(TrainedRun(settings.source_run), math.ceil(settings.source_steps / _ENVS), seed)
    distinct, caption = np.unique(texts, return_inverse=True)
    table, (frames, frame) = padded([word_codes(str(text)) for text in distinct]), distinct_frames(images)
    with seeded_initialisation(derive_seed(seed, Stream.SHUFFLE)):
        shuffled = ShuffledCaptions(settings.encoder, task.height, task.width, *table.shape)
        distance = shuffled.fit(frames, frame.numpy(), table, caption, torch.randperm(len(table)).numpy())
    announce(
        f"shuffled {len(table)} captions over {len(frames):,} distinct frames; their distribution differs from the "
        f"true one by {distance:.1%} in total variation"
    )
    return {f"shuffled.{name}": tensor.numpy() for name, tensor in shuffled.state_dict().items()}


def visits(run: TrainedRun, steps: int, seed: int) -> tuple[np.ndarray, list[str]]:
    """The frames that a trained policy reaches in its own env, with their captions."""
    spec, frames, captions = run.spec, [], []
    generator = np.random.default_rng(derive_seed(seed, Stream.SHUFFLE))
    with contextlib.ExitStack() as stack:
        envs = [stack.enter_context(build_env(spec.experiment.env, spec.task.module_folder)) for _ in range(_ENVS)]
        actor = stack.enter_context(contextlib.closing(BatchedAgent(run, _ENVS)))
        observations = [env.reset(seed=derive_seed(seed, Stream.SHUFFLE, slot))[0] for slot, env in enumerate(envs)]
        ages = [0] * _ENVS
        for _ in range(steps):
            for slot, (env, logits) in enumerate(zip(envs, actor.logits(observations, ages), strict=True)):
                observation, _, terminated, truncated, info = env.step(choose_action(logits, generator, greedy=False))
                frames.append(observation["image"])
                captions.append(caption_in(info))
                is_over = terminated or truncated
                observations[slot], ages[slot] = (env.reset()[0], 0) if is_over else (observation, ages[slot] + 1)
    return np.stack(frames), captions
