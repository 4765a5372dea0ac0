"""What several test files share."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import helm_rllib
from helm_rllib.config.variants import variant_of

ROOT = Path(__file__).parents[1]
VECTORS = Path(__file__).parent / "vectors"
CUE, WALK = "tests.toy_envs:Cue-v0", "tests.toy_envs:Walk-v0"
COMMAND = [sys.executable, "-m", "helm_rllib"]
SMALL = {
    "ppo": {"minibatches": 2},
    "impala": {"batch_size": 4, "entropy_coefficient": 0.01},
    "r2d2": {"sequence_length": 6, "burn_in": 2, "learning_starts": 64, "replay_ratio": 2, "target_update_period": 20},
}


def tiny_settings(models, memory="none", exploration="none", env=CUE, algorithm="ppo"):
    """Overrides of `memory-s11` that make it a run of a second or two, served in-process."""
    settings = {
        "env.id": env,
        "env_steps": 256,
        "algorithm.rollout_length": 16,
        "algorithm.name": algorithm,
        **{f"algorithm.{key}": value for key, value in SMALL[algorithm].items()},
        "algorithm.learning_rate": 1e-3,
        "algorithm.final_learning_rate": None,
        "memory.method": memory,
        "exploration.method": exploration,
        "resources.envs_per_runner": 8,
        "resources.device": "cpu",
        "resources.pool.replicas": 0,
        "resources.pool.threads": 1,
        "resources.pool.cache_mb": 1,
        "precision.language_model": "float32",
    }
    keys = variant_of("memory", {"method": memory})[1].model_fields
    own = {"length": 4, "language_model": models.gpt2, "calibration_steps": 128}
    settings |= {f"memory.{key}": value for key, value in own.items() if key in keys}
    if "image_encoder" in keys:
        settings["memory.image_encoder"] = models.clip if memory == "shelm" else models.encoder
    encoders = {"image_encoder": models.encoder, "text_encoder": models.clip, "encoder": "helm_small_cnn"}
    keys = variant_of("exploration", {"method": exploration})[1].model_fields
    settings |= {f"exploration.{key}": value for key, value in encoders.items() if key in keys}
    return settings


def tiny(models, memory="none", exploration="none", env=CUE, algorithm="ppo", **changes):
    """A tiny experiment. In `changes`, two underscores stand for a dot."""
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return helm_rllib.load_experiment(
        "memory-s11", tiny_settings(models, memory, exploration, env, algorithm) | changes
    )


def write_experiment(path, experiment):
    path.write_text(json.dumps(experiment.model_dump()))
    return path


def rows_of(run):
    path = Path(run) / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def results_of(run):
    """The rows without what depends on the clock."""
    return [{k: v for k, v in row.items() if k != "seconds" and not k.startswith("pool_")} for row in rows_of(run)]


def assert_same_up_to_rounding(rows, expected):
    def table(each):
        return np.array([list(row.values()) for row in each], dtype=float)

    np.testing.assert_allclose(table(rows), table(expected), rtol=1e-2, atol=1e-4)


def record_of(run):
    return json.loads((Path(run) / "run.json").read_text())


def start(command, log, env=None, cwd=ROOT):
    """A process in a session of its own, as a terminal would start it."""
    with open(log, "w") as file:
        return subprocess.Popen(
            [str(part) for part in command],
            cwd=cwd,
            env=env or os.environ,
            stdout=file,
            stderr=subprocess.STDOUT,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )


def wait_until(condition, process=None, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert process is None or process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def free_port():
    """Above the ports of Ray's workers and below those that the kernel deals out, so that it stays free until used."""
    for port in random.SystemRandom().sample(range(20_000, 32_768), 100):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no free port")


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def living(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]
