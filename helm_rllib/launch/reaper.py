"""A program that outlives a driver which is killed outright, and then ends what that driver's Ray left behind.

Ray's agents, and any worker that is busy, would take minutes to notice. It is run by its path, and imports nothing of
ours: reaper.py DRIVER_PID TEMP_FOLDER DAEMON_PID...
"""

import contextlib
import os
import shutil
import sys
import time

import psutil

_POLL_SECONDS = 1.0


def reap(driver: int, temp: str, daemons: list[int]) -> None:
    started: set[psutil.Process] = set()  # each knows when it began, so a reused id is never hit
    for pid in daemons:
        with contextlib.suppress(psutil.NoSuchProcess):
            started.add(psutil.Process(pid))
    roots = list(started)
    while True:
        for root in roots:
            with contextlib.suppress(psutil.NoSuchProcess):
                started.update(root.children(recursive=True))
        started = {process for process in started if process.is_running()}
        if os.getppid() != driver:
            break
        time.sleep(_POLL_SECONDS)
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(temp, ignore_errors=True)


if __name__ == "__main__":
    reap(int(sys.argv[1]), sys.argv[2], list(map(int, sys.argv[3:])))
