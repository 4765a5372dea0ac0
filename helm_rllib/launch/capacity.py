"""Refusing at once what the cluster could never schedule, where Ray would wait for ever."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import psutil
import ray

from helm_rllib.errors import UserError
from helm_rllib.launch.demands import Demand, amounts, total


def fits(demands: Sequence[Demand], nodes: Mapping[str, Mapping[str, float]], driver_node: str) -> bool:
    """First fit, the largest demands first. An actor cannot span nodes."""
    free = {node: Counter(resources) for node, resources in nodes.items()}
    for demand in sorted(demands, key=lambda demand: (not demand.on_driver_node, -sum(demand.each.values()))):
        candidates = [free[driver_node]] if demand.on_driver_node else list(free.values())
        for _ in range(demand.count):
            room = next((node for node in candidates if all(node[k] >= v - 1e-9 for k, v in demand.each.items())), None)
            if room is None:
                return False
            room.subtract(demand.each)
    return True


def can_autoscale() -> bool:
    """Ray does not say so. KubeRay and its own launcher label their nodes, or give this head's monitor a config."""
    if any(node["Labels"].get("ray.io/node-group") for node in ray.nodes()):
        return True
    ours = f"--gcs-address={ray.get_runtime_context().gcs_address}"
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    return any(
        ours in command and any(part.startswith("--autoscaling-config") for part in command) for command in commands
    )


def require_capacity(demands: Sequence[Demand], subject: str) -> None:
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    if fits(demands, nodes, ray.get_runtime_context().get_node_id()):
        return
    needed, cluster = total(demands), ray.cluster_resources()
    have = amounts({name: cluster.get(name, 0) for name in needed})
    largest = amounts({name: max(node.get(name, 0) for node in nodes.values()) for name in needed})
    sums = (
        f"{subject} needs {' + '.join(map(str, demands))} = {amounts(needed)}, but the cluster has {have} "
        f"(at most {largest} on one node)"
    )
    if not can_autoscale():
        lacks_gpus = needed.get("GPU", 0) > cluster.get("GPU", 0)
        less = (
            "a smaller gpus_per_learner or pool.gpus"
            if lacks_gpus
            else "fewer env_runners or a smaller cpus_per_runner"
        )
        raise UserError(f"{sums} and cannot autoscale; add nodes, or ask for less under `resources`, such as {less}")
    logging.getLogger("helm_rllib").warning("%s; waiting for the autoscaler", sums)
