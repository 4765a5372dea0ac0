"""Whom a replica waits for before it computes a batch, and on how many threads."""

from collections.abc import Collection

_MAX_DEFAULT_THREADS = 16
_LEAST_WAIT, _MOST_WAIT = 0.002, 0.1
_WAIT_SHARE = 0.25  # of the last batch's time
_LEAST_ACTIVE = 0.25  # a client that was served this many seconds ago may be back at once
_AT_WORK = 30.0  # one that has been away for longer has ended, or waits for something else


class Pacing:
    """A batch reads all of a model's weights, whatever its size, so a slow batch is worth a longer wait.

    Times are in seconds. `wait` and `threads` are the user's settings, if there are any.
    """

    def __init__(self, cpus: int, wait: float | None = None, threads: int | None = None) -> None:
        self._cpus, self._wait, self._threads = max(1, min(_MAX_DEFAULT_THREADS, cpus)), wait, threads
        self._batch_seconds = 0.0
        self._served: dict[str, float] = {}
        self._away: dict[str, float] = {}  # how long each client last took to come back

    @property
    def wait(self) -> float:
        fitting = min(max(_LEAST_WAIT, _WAIT_SHARE * self._batch_seconds), _MOST_WAIT)
        return fitting if self._wait is None else self._wait

    def arrived(self, client: str, now: float) -> None:
        if client in self._served:
            # It rises slowly, since a client that stops to learn is away for long only once.
            gap = now - self._served[client]
            self._away[client] = min(gap, 2 * self._away.get(client, gap))

    def served(self, clients: Collection[str], started: float, now: float) -> None:
        self._batch_seconds = now - started
        self._served |= dict.fromkeys(clients, now)

    def forget(self, prefix: str) -> None:
        self._keep({client: when for client, when in self._served.items() if not client.startswith(prefix)})

    def keep_only(self, since: float) -> None:
        self._keep({client: when for client, when in self._served.items() if when > since})

    def _keep(self, served: dict[str, float]) -> None:
        self._served = served
        self._away = {client: gap for client, gap in self._away.items() if client in self._served}

    def expected(self, now: float) -> set[str]:
        """The clients that are likely to ask within the wait."""
        since = now - max(_LEAST_ACTIVE, self.wait)
        recent = (client for client, when in self._served.items() if when > since)
        return {client for client in recent if self._away.get(client, 0) <= self.wait}

    def threads(self, batch: Collection[str], now: float) -> int:
        """Each client at work outside the batch needs a core; a thread that lacks one stalls the rest."""
        others = sum(client not in batch and when > now - _AT_WORK for client, when in self._served.items())
        return self._threads or max(1, self._cpus // 2, self._cpus - others)
