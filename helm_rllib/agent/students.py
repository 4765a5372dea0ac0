"""`student:NAME`: fitting one before training, sharing it between runs, and checking it on the trained agent."""

import contextlib
import hashlib
import itertools
import logging
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from huggingface_hub import cached_assets_path
from torch import Tensor

from helm_rllib.agent.acting import BatchedAgent, TrainedPolicy
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.agent.walking import Act, Announce, holding, with_progress
from helm_rllib.config.values import canonical
from helm_rllib.envs.guards import OwnGenerators
from helm_rllib.envs.making import build_env
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.frozen.student import Agreement, Student, fit_student, resized
from helm_rllib.frozen.weights import same_fingerprint, seeded_initialisation
from helm_rllib.networks.actions import choose_action
from helm_rllib.networks.state import copied
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.serving.protocol import Backend, Models, ModelSpec
from helm_rllib.storage.checkpoints import Checkpoint, list_checkpoints, load_checkpoint, save_checkpoint
from helm_rllib.storage.run_folder import POOR_AGREEMENT, locked


@dataclass(frozen=True)
class _Walk:
    """It ends with the first episode to end after `least_steps`, or at `most_steps`."""

    number: int  # its seed
    least_steps: int
    most_steps: int
    frames: int  # that are kept


RECIPE = 1  # raise it when the walks or the fitting change, so that no earlier student is reused
_WHOLE_EPISODE = 12_000
# Short walks show many scenes. Long ones show what comes late in an episode, such as the night.
_FITTED_WALKS = [
    *(_Walk(number, 160, 160, 40) for number in range(80)),
    *(_Walk(number, 160, _WHOLE_EPISODE, 200) for number in range(80, 84)),
]
_UNSEEN_SHORT_WALKS = [_Walk(number, 160, 160, 30) for number in range(100, 110)]
_UNSEEN_LONG_WALK = _Walk(110, 160, _WHOLE_EPISODE, 100)
_AGENT_WALK = _Walk(111, 2000, _WHOLE_EPISODE, 400)
_LONGEST_HOLD = 7
_AT_ONCE = 40  # frames in a request to the teacher

Record = dict[str, Any] | None  # an `Agreement`, as `run.json` keeps it


def with_fitted_students(spec: AgentSpec, backend: Backend, announce: Announce) -> tuple[Models, dict[str, Record]]:
    """The models with each student's weights; and by title, its agreement on unseen episodes."""
    students = dict.fromkeys(model for _, model in spec.models if model.is_student)
    fitted, agreements = {}, {}
    for model in students:
        kept = _kept_or_fitted(spec, model, backend, announce)
        fitted[model] = model.with_weights(kept.group("student"))
        agreements[model.title] = kept.progress["agreement"]
        _report(model, kept.progress["agreement"], "unseen episodes of random play", announce)
    return spec.models.mapped(lambda _, model: fitted.get(model, model)), agreements


def agreements_on_the_agent(
    spec: AgentSpec, backend: Backend, checkpoint: Checkpoint, announce: Announce
) -> dict[str, Record]:
    """A trained agent goes where random play never went, so a student may never have seen its frames."""
    with contextlib.closing(BatchedAgent(TrainedPolicy(spec.for_acting(), backend, checkpoint), envs=1)) as agent:

        def act(observation: Any, age: int, generator: np.random.Generator) -> Any:
            return choose_action(spec.task.spec.actions, agent.logits([observation], [age])[0], generator, False)

        frames = list(_distinct_frames(spec, [_AGENT_WALK], act))
    agreements = {}
    for model in dict.fromkeys(model for _, model in spec.models if model.is_student):
        assert model.weights
        student = Student.of(model.weights, torch.device("cpu"))
        if not same_fingerprint(_teacher_fingerprint(model, backend), float(student.teacher_fingerprint)):
            raise UserError(f"{model.teacher.name} no longer has the weights that its student was fitted to")
        agreements[model.title] = _agreement(student, *_labelled(spec, model.teacher, backend, frames))
        _report(model, agreements[model.title], "the trained agent's episodes", announce)
    return agreements


def _teacher_fingerprint(model: ModelSpec, backend: Backend) -> float:
    return backend.describe(Models(bonus_encoder=model.teacher), 1)["bonus_encoder"].fingerprint


def _kept_or_fitted(spec: AgentSpec, model: ModelSpec, backend: Backend, announce: Announce) -> Checkpoint:
    """The walks ignore the run's seed, so all seeds share a student. Of runs that start together, one fits it."""
    fingerprint = _teacher_fingerprint(model, backend)
    unseen = list(_distinct_frames(spec, _UNSEEN_SHORT_WALKS, _holding(spec)))
    # The frames show an edit of the env's code, which its settings would not.
    facts = canonical([RECIPE, repr(model), f"{fingerprint:.7g}", spec.experiment.env.model_dump()])
    folder = _store() / hashlib.sha256(facts.encode() + b"".join(map(frame_key, unseen))).hexdigest()[:32]
    announce(f"{model.name}: {'reusing the student' if list_checkpoints(folder) else 'fitting it, once,'} in {folder}")
    with locked(folder, wait_seconds=-1):
        if not list_checkpoints(folder):
            student = _fitted(spec, model, backend, announce)
            student.teacher_fingerprint.fill_(fingerprint)
            late = _distinct_frames(spec, [_UNSEEN_LONG_WALK], _holding(spec))
            distinct = {frame_key(frame): frame for frame in (*unseen, *late)}.values()
            agreement = _agreement(student, *_labelled(spec, model.teacher, backend, distinct))
            fitted = Checkpoint({"student": copied(student.state_dict())}, {"env_steps": 0, "agreement": agreement})
            save_checkpoint(folder, fitted, keep=1)
        try:
            return load_checkpoint(list_checkpoints(folder)[0])
        except UserError as error:
            raise UserError(f"{error}; remove it, and the student is fitted again") from None


def _fitted(spec: AgentSpec, model: ModelSpec, backend: Backend, announce: Announce) -> Student:
    seen = _distinct_frames(spec, with_progress(_FITTED_WALKS, "labelling the walks", announce), _holding(spec))
    frames, embeddings = _labelled(spec, model.teacher, backend, seen)
    if (embeddings == embeddings[0]).all():
        raise UserError(
            f"{model.teacher.name} gives all frames of random play one embedding, so a student has nothing to learn; "
            "name that model itself"
        )
    announce(f"{model.name}: {len(frames):,} distinct frames are labelled")
    return fit_student(frames, embeddings, lambda updates: with_progress(updates, "fitting the student", announce))


def _store() -> Path:
    try:
        return cached_assets_path("helm_rllib", "students", "fitted")
    except (OSError, ValueError) as error:
        raise UserError(f"students cannot be kept ({error}); set HF_ASSETS_CACHE to a folder of yours") from None


def _holding(spec: AgentSpec) -> Act:
    return holding(spec.task, _LONGEST_HOLD)


def _distinct_frames(spec: AgentSpec, walks: Iterable[_Walk], act: Act) -> Iterator[np.ndarray]:
    seen = set()
    with OwnGenerators(lambda: build_env(spec.experiment.env, spec.env_spec), 0) as env:
        for walk in walks:
            with seeded_initialisation(walk.number):  # for an env that draws from torch's generator
                frames = _sampled_frames(spec.task, env, walk, act)
            for frame in frames:
                if (key := frame_key(frame)) not in seen:
                    seen.add(key)
                    yield frame


def _sampled_frames(task: Task, env: gym.Env, walk: _Walk, act: Act) -> list[np.ndarray]:
    """A reservoir sample, since the walk's length is not known, and all its frames might not fit in memory."""
    seed = derive_seed(walk.number, Stream.STUDENT)
    generator = np.random.default_rng(seed)
    observation, age = env.reset(seed=seed)[0], 0
    kept = {}
    for step in range(walk.most_steps):
        place = step if step < walk.frames else int(generator.integers(step + 1))
        if place < walk.frames:
            kept[place] = task.frozen_input(task.policy_inputs(observation)).copy()
        observation, _, terminated, truncated, _ = env.step(task.env_action(act(observation, age, generator)))
        age += 1
        if terminated or truncated:
            if step + 1 >= walk.least_steps:
                break
            observation, age = env.reset()[0], 0
    return list(kept.values())


def _labelled(
    spec: AgentSpec, teacher: ModelSpec, backend: Backend, frames: Iterable[np.ndarray]
) -> tuple[Tensor, Tensor]:
    """The frames at the student's size, and the teacher's embeddings [N, E] of them at their own."""
    small, embeddings, waiting = [], [], iter(frames)
    labelling = replace(spec, models=Models(bonus_encoder=teacher), statistics={})
    with contextlib.closing(labelling.client(backend, uuid.uuid4().hex, _AT_ONCE)) as client:
        while part := list(itertools.islice(waiting, _AT_ONCE)):
            embeddings += client.step(part, [0] * len(part), range(len(part))).bonus_embeddings
            small.append(resized(torch.from_numpy(np.stack(part))))
    return torch.cat(small), torch.from_numpy(np.stack(embeddings))


def _agreement(student: Student, frames: Tensor, embeddings: Tensor) -> Record:
    agreement = Agreement.of(student, frames, embeddings)
    return asdict(agreement) if agreement else None


def _report(model: ModelSpec, agreement: Mapping[str, Any] | None, where: str, announce: Announce) -> None:
    if agreement is None:
        announce(f"{model.name}: {where} show too few frames to compare it with its teacher")
        return
    announce(
        f"{model.name}: on {agreement['frames']} frames of {where}, its distances have a rank correlation of "
        f"{agreement['rank_correlation']:.2f} with its teacher's, and R2 is {agreement['explained_variance']:.2f}"
    )
    if agreement["rank_correlation"] < POOR_AGREEMENT:
        logging.getLogger("helm_rllib").warning(
            "%s agrees poorly with its teacher on %s (%.2f, below %.2f), so this run says little about %s; for that, "
            "name the teacher itself",
            *(model.name, where, agreement["rank_correlation"], POOR_AGREEMENT, model.teacher.name),
        )
