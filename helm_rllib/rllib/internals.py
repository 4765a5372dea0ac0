"""All use of RLlib's private names, as base classes with public hooks.

After a rename upstream an override would simply never be called, so tests/test_ray_internals.py checks each name.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterable
from typing import Any
from unittest import mock

import ray
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.core.learner import learner_group
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.train.torch.config import TorchConfig, _TorchBackend

from helm_rllib.rllib.collectives import join_on_loopback


class _LoopbackBackend(_TorchBackend):
    """Torch's usual meeting point listens on every address of the machine, and gloo on its outward one."""

    share_cuda_visible_devices = False

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="helm-rllib-learners-")
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        file = os.path.join(self.folder.name, "meeting")
        count = len(worker_group)
        ray.get([worker_group.execute_single_async(n, join_on_loopback, backend, n, count, file) for n in range(count)])


class _LoopbackConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _LoopbackBackend


class AlgorithmBase(Algorithm):
    """It makes no folder in ~/ray_results, and on a private Ray its learners meet on loopback."""

    _env_runner_state_server = None  # IMPALA's actor for handing out weights; ours go with each request

    def _setup_logdir(self) -> None:
        self._logdir = os.getcwd()

    def setup(self, config: Any) -> None:
        private = mock.patch.object(learner_group, "_get_backend_config", lambda _: _LoopbackConfig())
        with private if ray.util.get_node_ip_address() == "127.0.0.1" else contextlib.nullcontext():
            Algorithm.setup(self, config)

    def learner_actors(self) -> list[Any]:
        return list(self.learner_group._workers)

    def kill_remote_runners(self) -> None:
        self.env_runner_group._worker_manager.clear()


def leave_runners_unsynced(config: AlgorithmConfig) -> None:
    """After each iteration RLlib would wait for the runners that sample ahead."""
    config._dont_auto_sync_env_runner_states = True


class LearnerBase(TorchLearner):
    def join_other_learners(self) -> None:
        """Called once the module is built, in place of wrapping it in torch's DDP."""
        raise NotImplementedError

    def _make_modules_ddp_if_necessary(self) -> None:
        self.join_other_learners()

    def mark_weights_as_newer(self) -> None:
        """A runner takes only weights that are newer than its own."""
        self._weights_seq_no += 1

    def train_on(self, batch: Any, **options: Any) -> None:
        """RLlib's `update`, whose metrics add up until we reduce them."""
        super().update(batch=batch, _no_metrics_reduce=True, **options)


class ModuleBase(TorchRLModule):
    def act(self, batch: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def outputs_for_loss(self, batch: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return self.act(batch)

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return self.outputs_for_loss(batch)


class RunnerBase(SingleAgentEnvRunner):
    def begin_seeded(self) -> list[int]:
        """Called as the envs get their seeds. It gives one for each."""
        raise NotImplementedError

    def _try_env_reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return super()._try_env_reset(seed=None if seed is None else self.begin_seeded(), options=options)

    def connectors(self, kind: type) -> list[Any]:
        """Those between the envs and the module."""
        return list(self._env_to_module[kind])

    def keep_rewards_alone(self, sampled: Iterable[SingleAgentEpisode]) -> None:
        """RLlib keeps every piece of an episode until it ends, only to add up its return and length."""
        for piece in sampled:
            kept = self._ongoing_episodes_for_metrics.get(piece.id_)
            if kept and kept[-1] is piece:
                blanks = [0] * len(piece)
                rewards = list(map(float, piece.get_rewards()))
                light = SingleAgentEpisode(
                    piece.id_, observations=[0, *blanks], actions=blanks, rewards=rewards, len_lookback_buffer=0
                )
                light._start_time = piece._start_time
                light._last_step_time = piece._last_step_time
                kept[-1] = light.to_numpy()
