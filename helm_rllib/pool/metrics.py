"""The pool's counters, as Ray metrics and as rates for a run's log."""

from collections.abc import Mapping

from ray.util.metrics import Counter, Gauge

PREFIX = "helm_pool_"
_TOTALS = {
    "batches": "Batches served",
    "requests": "Requests served",
    "rows": "Env steps served",
    "lookups": "Frames looked up in the embedding cache",
    "encoded": "Frames that the cache lacked",
    "wait_seconds": "Time that requests spent in the queue",
    "busy_seconds": "Time spent computing batches",
}
_LEVELS = {
    "sessions": "Connected clients",
    "slots": "Envs that have a history",
    "bytes": "Memory set aside for models and caches",
}


class PoolMetrics:
    """Prometheus sees each as `ray_helm_pool_NAME`, totals with `_total` after it, labelled by `replica`."""

    def __init__(self, replica: str) -> None:
        self._tags = {"replica": replica}
        self._totals = {name: Counter(PREFIX + name, text, tag_keys=("replica",)) for name, text in _TOTALS.items()}
        self._levels = {name: Gauge(PREFIX + name, text, tag_keys=("replica",)) for name, text in _LEVELS.items()}
        self._exported: Mapping[str, float] = {}

    def export(self, counters: Mapping[str, float]) -> None:
        for name, total in self._totals.items():
            if (growth := counters[name] - self._exported.get(name, 0)) > 0:
                total.inc(growth, self._tags)
        for name, level in self._levels.items():
            level.set(counters[name], self._tags)
        self._exported = counters


def rates(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    """What happened between two readings; empty if nothing did, or if a replica restarted in between."""
    growth = {name: after.get(name, 0) - before.get(name, 0) for name in (*_TOTALS, "up_seconds")}
    if min(growth.values()) < 0 or not growth["batches"]:
        return {}
    hits = {"pool_cache_hit_rate": 1 - growth["encoded"] / growth["lookups"]} if growth["lookups"] else {}
    return {
        "pool_batch_size": growth["rows"] / growth["batches"],
        "pool_queue_wait_ms": 1000 * growth["wait_seconds"] / growth["requests"],
        "pool_busy_share": growth["busy_seconds"] / growth["up_seconds"],
        **hits,
    }
