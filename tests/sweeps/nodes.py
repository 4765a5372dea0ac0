"""A Ray cluster of several nodes on loopback, for a test's own driver process to join."""

import json
import os
import shlex
import sys

import psutil

from tests.helpers import ROOT, free_port, wait_until

HEAD = """
import json, signal, sys, ray
from helm_rllib.launch import cluster
with cluster.local_ray(None, cpus=0):
    print(json.dumps(ray.get_runtime_context().gcs_address), flush=True)
    signal.pause()
"""
# `ray start` refuses to join a head that is confined to loopback.
WORKER = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
address, cpus, gpus, agent_port = sys.argv[1], *map(int, sys.argv[2:])
settings = RayParams(
    gcs_address=address, node_ip_address="127.0.0.1", num_cpus=cpus, num_gpus=gpus, resources={"TPU": 0},
    object_store_memory=10**8, dashboard_agent_listen_port=agent_port, include_log_monitor=False,
)
node = Node(settings, head=False)
print("joined", flush=True)
signal.pause()
"""
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token"}
# A lost node is noticed in 3 s instead of 30.
HEALTH = {"initial_delay_ms": 0, "period_ms": 500, "timeout_ms": 5000, "failure_threshold": 5}


class Nodes:
    """The head has no CPUs, so all trials run on the workers."""

    def __init__(self, spawn):
        self._spawn = spawn
        self.environment = os.environ | LOOPBACK | {f"RAY_health_check_{name}": str(n) for name, n in HEALTH.items()}
        self.head = spawn([sys.executable, "-c", HEAD], env=self.environment)
        [line] = wait_until(
            lambda: [each for each in self.head.log.read_text().splitlines() if each.startswith('"')], self.head
        )
        self.address = self.environment["RAY_ADDRESS"] = json.loads(line)

    def add(self, cpus, gpus, hiding=None):
        """A worker node. With `hiding`, it sees an empty folder of its own in that place."""
        command = [sys.executable, "-c", WORKER, self.address, str(cpus), str(gpus), str(free_port())]
        if hiding:
            script = f"mount -t tmpfs none {shlex.quote(str(hiding))} && exec {shlex.join(command)}"
            command = ["unshare", "--mount", "sh", "-c", script]
        node = self._spawn(command, env=self.environment, cwd=ROOT.parent)
        wait_until(lambda: "joined" in node.log.read_text(), node)
        return psutil.Process(node.pid)
