"""The cluster resources that an experiment needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from helm_rllib.config.schema import Experiment, model_names
from helm_rllib.pool.placement import replica_demand


@dataclass(frozen=True)
class Demand:
    what: str
    count: int
    each: Mapping[str, float]
    on_driver_node: bool = False

    def __str__(self) -> str:
        return f"{self.count} x {self.what} ({amounts(self.each)})"


def amounts(resources: Mapping[str, float]) -> str:
    return ", ".join(f"{amount:g} {name}" for name, amount in resources.items()) or "0 CPU"


def total(demands: Sequence[Demand]) -> dict[str, float]:
    sums: dict[str, float] = {}
    for demand in demands:
        for name, amount in demand.each.items():
            sums[name] = sums.get(name, 0) + demand.count * amount
    return sums


def runner_demands(experiment: Experiment) -> list[Demand]:
    resources = experiment.resources
    return (
        [Demand("env runner", resources.env_runners, {"CPU": resources.cpus_per_runner})]
        if resources.env_runners
        else []
    )


def learner_demands(experiment: Experiment, own_cpus: float = 0) -> list[Demand]:
    """The run's own process, which gets `own_cpus`, is the learner unless there are remote ones."""
    resources = experiment.resources
    own, gpu = {"CPU": own_cpus} if own_cpus else {}, {"GPU": gpus} if (gpus := resources.gpus_per_learner) else {}
    if not resources.learners:
        return [Demand("learner", 1, own | gpu, on_driver_node=not own_cpus)] if own | gpu else []
    remote = Demand("learner", resources.learners, {"CPU": resources.cpus_per_learner} | gpu)
    return [Demand("trial process", 1, own), remote] if own else [remote]


def trial_demands(experiment: Experiment) -> list[Demand]:
    """In the order of RLlib's bundles."""
    own, *learners = learner_demands(experiment, experiment.resources.cpus_per_trial)
    return [own, *runner_demands(experiment), *learners]


def pool_key(experiment: Experiment) -> str:
    """Experiments with the same key can share a pool."""
    return experiment.resources.model_dump_json(include={"device", "pool"}) if uses_pool(experiment) else ""


def distinct_pools(experiments: Sequence[Experiment]) -> dict[str, Experiment]:
    """One experiment for each pool that they need."""
    return {pool_key(experiment): experiment for experiment in experiments if uses_pool(experiment)}


def uses_pool(experiment: Experiment) -> bool:
    return bool(model_names(experiment)) and experiment.resources.pool.replicas > 0


def pool_demands(experiment: Experiment, cluster_gpus: float) -> list[Demand]:
    pool = experiment.resources.pool
    if not uses_pool(experiment):
        return []
    each = replica_demand(experiment.resources, cluster_gpus)
    return [Demand("pool replica", pool.replicas, each, on_driver_node=pool.placement == "driver")]
