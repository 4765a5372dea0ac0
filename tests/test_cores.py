import os
import sys
import threading

import pytest
import torch

from helm_rllib import cores
from helm_rllib.cores import FreeCores, sharing_cores, torch_threads


@pytest.mark.parametrize(
    ("own", "idle", "free"),
    [
        (1.9, [0, 0], 2),
        (1.0, [0.1, 0.8], 2),
        (1.7, [0, 0], 2),
        (1.5, [0, 0], 1),
        (1.33, [0, 0], 1),
        (0.4, [0, 0], 1),
        (2.0, [0, 0, 0.9, 0], 3),
    ],
)
def test_free_cores_are_our_own_time_and_the_idle_time(own, idle, free):
    gauge = FreeCores()
    gauge.add(0.01, 0.01 * own, {core: 0.01 * x for core, x in enumerate(idle)})
    assert gauge.count is None
    gauge.add(1.0, own, dict(enumerate(idle)))
    assert (gauge.count, idle[gauge.idlest[0]]) == (free, max(idle))


@pytest.mark.skipif(sys.platform != "linux" or cores.usable_cpus() < 2, reason="needs Linux and two cores")
def test_a_busy_machine_changes_no_gradient_and_the_cores_are_given_back(monkeypatch):
    torch.manual_seed(0)
    network, x = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.LayerNorm(512)), torch.randn(999, 64)
    usual, results = os.sched_getaffinity(0), []
    for free in (1, 2):
        monkeypatch.setattr(cores._FREE, "count", free)
        release = threading.Event()
        with torch_threads(2), sharing_cores():
            (started := threading.Thread(target=release.wait)).start()
            gradients = torch.autograd.grad(network(x).sin().sum(), list(network.parameters()))
            results.append((len(os.sched_getaffinity(0)), gradients))
        assert os.sched_getaffinity(0) == os.sched_getaffinity(started.native_id) == usual
        release.set()
    assert [count for count, _ in results] == [1, len(usual)]
    torch.testing.assert_close(results[0][1], results[1][1], atol=0, rtol=0)
