import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import ray
import torch

from helm_rllib.config.schema import ResourcesSettings
from helm_rllib.errors import RunError
from helm_rllib.frozen.devices import native_precision
from helm_rllib.pool import client
from helm_rllib.pool.launch import RunningPool
from helm_rllib.pool.metrics import rates
from helm_rllib.pool.pacing import Pacing
from helm_rllib.pool.placement import gpu_share
from helm_rllib.serving.protocol import Session
from tests.helpers import wait_until
from tests.pool.streams import play, stream


def test_a_replica_settles_what_is_auto_and_nothing_else(pool, spec):
    auto = replace(spec.models, language_model=replace(spec.models.language_model, precision="auto"))
    chosen = replace(auto.language_model, precision=native_precision(torch.device("cpu"), is_language_model=True))
    assert pool.address.connect(0).settled(auto) == replace(spec.models, language_model=chosen)


def test_clients_merge_into_one_batch_with_the_same_results(pool, spec):
    alone = [play(spec, pool.address.connect(0), *stream(seed)) for seed in range(3)]
    before, together = pool.address.counters(), threading.Barrier(3)

    def run(seed):
        return play(spec, pool.address.connect(0), *stream(seed), before={1: together.wait})

    with ThreadPoolExecutor(3) as threads:
        shared = list(threads.map(run, range(3)))
    np.testing.assert_allclose(shared, alone, atol=1e-3)
    measured = rates(before, pool.address.counters())
    assert measured["pool_batch_size"] > 6  # one client has 3 envs
    assert measured["pool_cache_hit_rate"] == 1


def test_a_stalled_client_does_not_stall_another(pool, spec):
    others = []

    def stall():
        others.append(play(spec, pool.address.connect(0), *stream(2)))

    stalled = play(spec, pool.address.connect(0), *stream(1), before={10: stall})
    assert len(others[0]) == 50
    np.testing.assert_allclose(stalled, play(spec, pool.address.connect(0), *stream(1)), atol=1e-3)


def test_a_killed_replica_comes_back_with_the_same_histories(pool, spec):
    actor = ray.get_actor(pool.address.replicas[0])

    def kill():
        ray.kill(actor, no_restart=False)
        wait_until(lambda: not pool.address.counters().get("sessions"))

    expected = play(spec, pool.address.connect(0), *stream(4))
    np.testing.assert_allclose(play(spec, pool.address.connect(0), *stream(4), before={30: kill}), expected, atol=1e-4)
    assert pool.address.counters()["requests"] == 20


def test_a_full_pool_makes_a_client_wait_and_then_says_why(pool, spec, monkeypatch):
    backend = pool.address.connect(0)
    large = [Session(name, spec.models, 20_000, spec.statistics) for name in "ab"]  # 51 of 80 MB each
    backend.open(large[0], [])
    with monkeypatch.context() as patch, pytest.raises(RunError, match="no room"):
        patch.setattr(client, "FULL_SECONDS", 0)
        backend.open(large[1], [])
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(pool.address.connect(0).open, large[1], [])
        with pytest.raises(TimeoutError):
            waiting.result(timeout=0.5)
        backend.close("a")
        waiting.result()
    assert backend.counters()["slots"] == 20_000
    backend.close("b")


def test_a_pool_that_has_ended_is_an_error_not_a_hang(local_ray, spec):
    with contextlib.closing(RunningPool(spec.experiment.resources, "ended")) as ended:
        backend = ended.address.connect(0)
        wait_until(backend.counters)
    with pytest.raises(RunError, match="ended for good"):
        play(spec, backend, *stream(0))


def test_the_pool_leaves_cores_to_clients_that_work_beside_it():
    cases = [(2, 0), (2, 3), (8, 1), (8, 30), (128, 0), (0, 2)]
    for (cpus, others), threads in zip(cases, [2, 1, 7, 4, 16, 1], strict=True):
        (pacing := Pacing(cpus)).served([f"run/{number}" for number in range(others + 1)], 0.0, 0.1)
        assert pacing.threads(["run/0"], 0.2) == threads
    assert Pacing(8, threads=3).threads([], 0.0) == 3


def test_clients_that_have_ended_take_no_core_and_are_not_waited_for():
    pacing = Pacing(8)
    pacing.served(["a/0", "b/0", "b/1"], 0.0, 60.0)
    assert (pacing.threads(["a/0"], 60.1), pacing.threads(["a/0"], 200.0), pacing.wait) == (6, 8, 0.1)
    pacing.forget("b/")
    assert (pacing.threads(["a/0"], 60.1), pacing.expected(60.1)) == (8, {"a/0"})


def test_the_pool_waits_longer_after_a_slow_batch_but_only_for_clients_that_come_back_in_time():
    pacing = Pacing(2)
    pacing.served(["quick", "slow"], 0.0, 0.2)
    assert pacing.wait == pytest.approx(0.05)
    pacing.arrived("quick", 0.21)
    pacing.arrived("slow", 0.4)
    pacing.served(["quick", "slow"], 0.4, 0.6)
    assert pacing.expected(0.61) == {"quick"}
    pacing.arrived("quick", 5.0)  # it learned meanwhile
    pacing.served(["quick"], 5.0, 5.2)
    assert pacing.expected(5.21) == {"quick"}
    assert pacing.expected(9.0) == set()


@pytest.mark.parametrize(
    ("settings", "cluster_gpus", "share"),
    [
        ({}, 0, 0),
        ({}, 1, 0.5),
        ({"device": "cpu"}, 1, 0),
        ({"device": "cuda"}, 0, 0.5),
        ({"pool": {"replicas": 6}}, 2, 0.333),
        ({"pool": {"gpus": 0.25}}, 0, 0.25),
    ],
)
def test_gpu_shares(settings, cluster_gpus, share):
    assert gpu_share(ResourcesSettings(**settings), cluster_gpus) == share
