"""Start and stop a Ray head with its dashboard on this machine: loopback only, with token authentication.

    python cluster/local_head.py start [--port 8265]
    python cluster/local_head.py stop

`stop` ends the processes that `start` began, and no others.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

START_SECONDS = 180


def running_head(state: Path) -> psutil.Process | None:
    """The process that `start` began. Its start time tells it from a stranger that has got the same id."""
    try:
        record = json.loads((state / "head.json").read_text())
        process = psutil.Process(record["pid"])
        is_ours = abs(process.create_time() - record["created"]) < 1 and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, ValueError, psutil.Error):
        return None
    return process if is_ours else None


def serve(state: Path, port: int) -> None:
    """The head's own process. Unlike `ray start`, `ray.init` sends no report when usage statistics are off."""
    from helm_rllib.launch.cluster import local_ray
    from helm_rllib.launch.process import interrupt_once
    from helm_rllib.launch.ray_internals import publish_address

    with interrupt_once(), local_ray(state / "logs", dashboard_port=port), interrupt_once():
        # Without this file a job joins whichever Ray it finds first among the machine's processes.
        publish_address()
        record = {"pid": os.getpid(), "created": psutil.Process().create_time()}
        (state / "starting.json").write_text(json.dumps(record))
        (state / "starting.json").replace(state / "head.json")
        while True:
            signal.pause()


def start(state: Path, port: int) -> None:
    if running_head(state):
        sys.exit(f"a head is running already; stop it first, or give another --state and --port than {state}")
    state.mkdir(parents=True, exist_ok=True)
    # A job's `python` must be this one.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    with (state / "head.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, Path(__file__).resolve(), "serve", "--state", state, "--port", str(port)],
            env=os.environ | {"PATH": path, "RAY_AUTH_MODE": "token"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    deadline = time.monotonic() + START_SECONDS
    while not running_head(state):
        if process.poll() is not None or time.monotonic() > deadline:
            process.terminate()
            last = "".join((state / "head.log").read_text().strip().splitlines()[-1:])
            sys.exit(f"the head did not start: {last}\nIts output is in {state / 'head.log'}")
        time.sleep(0.2)
    print(f"Dashboard: http://127.0.0.1:{port} (`ray get-auth-token` prints the token that it asks for)")
    print(f"Submit:    ray job submit --address http://127.0.0.1:{port} -- python tune/sweep.py")


def stop(state: Path) -> None:
    if (head := running_head(state)) is None:
        print("no head is running")
        return
    family = [head, *head.children(recursive=True)]
    head.terminate()
    deadline = time.monotonic() + 30
    while running_head(state) and time.monotonic() < deadline:
        time.sleep(0.2)
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    (state / "head.json").unlink()
    print("stopped")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verb", choices=["start", "stop", "serve"], metavar="start|stop")
    parser.add_argument("--port", type=int, default=8265, help="the dashboard's port")
    parser.add_argument(
        "--state", type=Path, default=Path(__file__).parents[1] / ".local-head", help="for its id and logs"
    )
    options = parser.parse_args()
    if not 0 < options.port < 2**16:
        parser.error("--port must be from 1 to 65535")
    state = options.state.resolve()
    if options.verb == "stop":
        stop(state)
    elif options.verb == "start":
        start(state, options.port)
    else:
        with contextlib.suppress(KeyboardInterrupt):
            serve(state, options.port)


if __name__ == "__main__":
    main()
