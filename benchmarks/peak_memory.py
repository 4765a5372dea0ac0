"""Run a command, and print its wall time and the peak memory of all its processes together (Linux).

    python -m benchmarks.peak_memory helm-rllib train quickstart

Memory is what the processes have made themselves, with shared pages counted once, and the most library code that any
one of them holds. Plain PSS would fall whenever some other program uses the same libraries.
"""

import contextlib
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

_FIRST_SECONDS, _EVERY_SECONDS = 0.5, 3.0  # a reading takes some CPU time


def gigabytes_of(pid: int) -> float:
    made, files = 0, 0
    with contextlib.suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with contextlib.suppress(OSError, KeyError):  # it has just ended
                own, shares = (_kibibytes(process.pid, name) for name in ("status", "smaps_rollup"))
                made, files = made + shares["Pss_Anon"] + shares["Pss_Shmem"], max(files, own["RssFile"])
    return (made + files) * 1024 / 1e9


def _kibibytes(pid: int, file: str) -> dict[str, int]:
    lines = re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_text())
    return {name: int(size) for name, size in lines}


class PeakMemory:
    def __init__(self, pid: int) -> None:
        self._pid, self.gigabytes = pid, 0.0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            is_last, pause = False, _FIRST_SECONDS
            while not is_last:
                is_last, pause = done.wait(pause), _EVERY_SECONDS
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
