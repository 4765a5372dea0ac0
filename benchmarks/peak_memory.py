"""Run a command, and print its wall time and the peak memory of all its processes together (Linux).

    python benchmarks/peak_memory.py helm-rllib train quickstart

PSS counts a page that several processes share once; the sum of RSS counts it for each.
"""

import contextlib
import subprocess
import sys
import time

import psutil


def memory_of(root: psutil.Process) -> tuple[int, int]:
    pss = rss = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                info = process.memory_full_info()
                pss, rss = pss + info.pss, rss + info.rss
    return pss, rss


if __name__ == "__main__":
    started, samples = time.monotonic(), [(0, 0)]
    with subprocess.Popen(sys.argv[1:]) as command:
        while command.poll() is None:
            samples.append(memory_of(psutil.Process(command.pid)))
            time.sleep(2)
    peak_pss, peak_rss = (max(column) / 1e9 for column in zip(*samples, strict=True))
    print(f"{time.monotonic() - started:.0f} s; peak memory {peak_pss:.2f} GB PSS, {peak_rss:.2f} GB as a sum of RSS")
    sys.exit(command.returncode)
