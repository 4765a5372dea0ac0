"""Run a command, and print its wall time and the peak memory of all its processes together (Linux).

    python -m benchmarks.peak_memory helm-rllib train quickstart

Memory is PSS, which counts a page that several processes share once.
"""

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

import psutil

_EVERY_SECONDS = 3.0  # a reading takes some CPU time


def gigabytes_of(pid: int) -> float:
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e9


class PeakMemory:
    def __init__(self, pid: int) -> None:
        self._pid, self.gigabytes = pid, 0.0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            is_last = False
            while not is_last:
                is_last = done.wait(_EVERY_SECONDS)
                self.gigabytes = max(self.gigabytes, gigabytes_of(self._pid))

        (watcher := threading.Thread(target=watch)).start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


if __name__ == "__main__":
    started = time.monotonic()
    with subprocess.Popen(sys.argv[1:]) as command, (peak := PeakMemory(command.pid)).watching():
        command.wait()
    print(f"{time.monotonic() - started:.0f} s; peak memory {peak.gigabytes:.2f} GB")
    sys.exit(command.returncode)
