"""Trying an experiment's plug-ins on a few steps of its env, so that a fault shows before Ray starts."""

import logging
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.agent.policy import Policy
from helm_rllib.agent.replaying import Played, for_its_bonus, recorded_pieces, vector_steps
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.config.plug_ins import is_plug_in as names_a_plug_in
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.making import build_env
from helm_rllib.exploration.base import Bonus
from helm_rllib.exploration.pipeline import BonusTraining, Learners, score_pieces
from helm_rllib.exploration.transitions import Piece
from helm_rllib.faults import blaming, fault, is_plug_in, name_of
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.memory.core import Core, run_core
from helm_rllib.networks.encoder import Encoder, encode
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.serving.protocol import ModelInfo

MAX_STATE_SIZE = 16_384  # that of the widest `lstm`
_ENVS, _STEPS = 3, 5


def rehearse(spec: AgentSpec) -> None:
    if not spec.plug_ins:
        return
    episodes = _played(spec)
    with seeded_initialisation():
        _try_policy(spec, episodes)
        exploration = spec.experiment.exploration
        if names_a_plug_in(exploration.method) or names_a_plug_in(getattr(exploration, "encoder", None)):
            _try_bonus(spec, episodes)


def _played(spec: AgentSpec) -> list[Played]:
    """Equally long starts of episodes. One that ends early stands still."""
    episodes = []
    with build_env(spec.experiment.env, spec.env_spec) as env:
        for seed in range(_ENVS):
            generator = np.random.default_rng(seed)
            actions = [spec.task.random_action(generator) for _ in range(_STEPS)]
            seen, is_over = [env.reset(seed=seed)], False
            for action in actions:
                observation, info = seen[-1]
                if not is_over:
                    observation, _, terminated, truncated, info = env.step(spec.task.env_action(action))
                    is_over = terminated or truncated
                seen.append((observation, info))
            episodes.append(Played([each for each, _ in seen], [info for _, info in seen], actions))
    return episodes


def _try_policy(spec: AgentSpec, episodes: list[Played]) -> None:
    # No plug-in's shape depends on a frozen model's width, so none is loaded.
    policy = Policy(replace(spec, infos={role: ModelInfo(1, 0.0, "cpu") for role, _ in spec.models}).policy)
    rows = [spec.task.policy_inputs(each) for episode in episodes for each in episode.observations]
    for name, encoder in policy.encoders.items():
        if is_plug_in(encoder):
            _try_encoder(encoder, torch.from_numpy(np.stack([row[name] for row in rows])))
    if policy.core and is_plug_in(policy.core):
        _require_small_state(policy.core, spec.experiment)
        _try_core(policy.core, sum(encoder.features for encoder in policy.encoders.values()))


def _try_encoder(encoder: Encoder, x: Tensor) -> None:
    features = encode(encoder, x)
    _require_gradients(encoder, "forward", features, [])
    if encoder.is_rowwise and not _are_close(encode(encoder, x[:2]), features[:2]):
        raise fault(encoder, " says is_rowwise, but a row's output varies, as with BatchNorm; unset it")
    _require_savable(encoder)


def _require_small_state(core: Core, experiment: Experiment) -> None:
    if core.state_size <= MAX_STATE_SIZE:
        return
    algorithm = experiment.algorithm
    steps = algorithm.replay_steps if isinstance(algorithm, R2D2Settings) else experiment.batch_size
    raise fault(
        core,
        f" has a state of {core.state_size:,} numbers, and one is stored with every step: {core.state_size:,} x 4 "
        f"bytes x {steps:,} steps = {4 * core.state_size * steps / 1e9:.3g} GB. The limit is {MAX_STATE_SIZE:,}; "
        "shrink the state",
    )


def _try_core(core: Core, inputs: int) -> None:
    x = torch.rand(_ENVS, _STEPS, inputs, requires_grad=True)
    zeros = torch.zeros(_ENVS, _STEPS, core.state_size)
    restart = (torch.arange(_STEPS) == 2).expand(_ENVS, -1)
    _require_gradients(core, "step", run_core(core, x, zeros, restart, _STEPS)[0], [x])
    core.eval()
    outputs = run_core(core, x, zeros, restart, _STEPS)[0]
    alone = Core.unroll(core, x[:1], zeros[:1], restart[:1], _STEPS)[0]
    stepped = Core.unroll(core, x, zeros, restart, _STEPS)[0]
    if type(core).unroll is not Core.unroll and not _are_close(outputs, stepped):
        raise fault(core, ".unroll does not give what its step gives; mend it, or remove it")
    if not _are_close(outputs[:1], alone):
        raise fault(core, ".step must depend on its row's x and state alone; keep no memory outside the state")
    _require_savable(core)


def _try_bonus(spec: AgentSpec, episodes: list[Played]) -> None:
    backend = in_process_backend("cpu", spec.experiment.resources.pool)
    spec = for_its_bonus(spec, backend.settled(spec.models.with_teachers()), backend)
    bonus = spec.new_bonus()
    assert bonus is not None
    if bonus.source_method and getattr(bonus.settings, "source_run", None):
        return  # it is whole only with the earlier run's parts
    with blaming(bonus, "scorer"):
        pieces = recorded_pieces(bonus, vector_steps(spec, bonus, backend, episodes), episodes)
    learners = Learners()
    training = BonusTraining(bonus, learners)
    steps = score_pieces(bonus, bonus.normaliser(), pieces, learners.total).steps
    if steps is not None:
        training.learn(steps, seed=0)
    _require_savable(bonus)
    _require_all_state_saved(spec, bonus, pieces)


def _require_all_state_saved(spec: AgentSpec, bonus: Bonus, pieces: list[Piece]) -> None:
    restored = spec.new_bonus()
    assert restored is not None
    try:
        restored.load_state_dict(bonus.state_dict())
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise fault(bonus, f" cannot be restored; give every tensor its final shape in __init__ ({cause})") from None
    scores = []
    for each in (bonus, restored):
        with seeded_initialisation():
            scores.append(torch.from_numpy(score_pieces(each, each.normaliser(), pieces, None).bonus))
    if not _are_close(*scores):
        logging.getLogger("helm_rllib").warning(
            "%s keeps state outside its parameters and buffers; `resume` and `inspect` will lose it, and several "
            "learners will not share it",
            name_of(bonus),
        )


def _require_gradients(part: nn.Module, method: str, outputs: Tensor, inputs: list[Tensor]) -> None:
    trainable = [parameter for parameter in part.parameters() if parameter.requires_grad]
    if not outputs.requires_grad:
        if trainable:
            raise fault(part, f".{method} passes no gradient to its parameters; remove any detach or no_grad")
        return
    with blaming(part, f"{method}'s backward pass"):
        gradients = torch.autograd.grad(outputs, trainable + inputs, torch.rand_like(outputs), allow_unused=True)
    if not all(gradient is None or gradient.isfinite().all() for gradient in gradients):
        raise fault(part, f".{method} has a gradient of NaN or infinity, as a root or a logarithm has at 0")


def _require_savable(part: nn.Module) -> None:
    for name, tensor in part.state_dict().items():
        if not isinstance(tensor, Tensor) or tensor.is_sparse or tensor.is_complex() or tensor.dtype == torch.bfloat16:
            raise fault(part, f" cannot save {name}; a checkpoint holds dense real tensors, and no bfloat16")


def _are_close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-3, atol=1e-4)
