"""Our training against a baseline, turn by turn."""

import contextlib
import os
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from benchmarks.speed.turns import Contender, Turn

# A quarter of the memory paper's rollout in a quarter of its minibatches: the same work per step, in shorter turns.
# Without the calibration's usual 2,048 steps, the first iteration meets an empty embedding cache.
PAPER_SIZE = {
    "memory.image_encoder": "random:clip-rn50",
    "memory.language_model": "random:transfo-xl-wt103",
    "memory.calibration_steps": 16,
    "algorithm.rollout_length": 32,
    "algorithm.minibatches": 2,
    "resources.device": "cpu",
}
_AUTO = {"precision.language_model": "auto", "precision.encoder": "auto", "precision.policy": "auto"}
_STUDENT = {**_AUTO, "memory.image_encoder": "student:random:clip-rn50"}
_AUTO_POLICY = {"precision.policy": "auto"}
WHOLE_RUN_STEPS = 500_000
_NO_MODEL = {
    "memory.method": "none",
    "exploration.method": "none",
    "algorithm.rollout_length": 128,
    "resources.envs_per_runner": 16,
}


@dataclass(frozen=True)
class Entry:
    label: str
    target: float
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Race:
    work: str
    experiment: str
    settings: Mapping[str, Any]
    baseline: str  # a module of this package
    entries: Sequence[Entry]
    warm_up: int  # our iterations before the rounds
    rounds: int
    iterations: int = 1  # ours in a round


# At length 256 the rounds span a whole episode, since attention costs more as an episode goes on.
RACES = {
    "memory": Race(
        "MemoryS11, length 16",
        "p1-memory",
        PAPER_SIZE,
        "recipe",
        [Entry("float32", 12), Entry("auto", 60, _AUTO)],
        warm_up=4,
        rounds=8,
    ),
    "doorkey": Race(
        "DoorKey-6x6, length 256",
        "p1-minigrid-doorkey-6x6",
        PAPER_SIZE,
        "recipe",
        [Entry("float32", 15), Entry("auto", 90, _AUTO)],
        warm_up=8,
        rounds=6,
        iterations=2,
    ),
    "four-rooms": Race(
        "FourRooms, length 256",
        "p1-miniworld-four-rooms",
        PAPER_SIZE,
        "recipe",
        [Entry("auto", 12, _AUTO), Entry("auto, a student", 50, _STUDENT)],
        warm_up=1,
        rounds=8,
    ),
    "peer": Race(
        "PPO alone, MemoryS11",
        "memory-s11",
        _NO_MODEL,
        "peer",
        [Entry("float32", 0.8), Entry("auto", 2, _AUTO_POLICY)],
        warm_up=1,
        rounds=10,
    ),
    "peer-noise": Race(
        "PPO alone, no frame repeats",
        "memory-s11",
        {**_NO_MODEL, "env.id": "benchmarks.speed.noise:Noise-v0"},
        "peer",
        [Entry("float32", 0.8), Entry("auto", 1.3, _AUTO_POLICY)],
        warm_up=1,
        rounds=10,
    ),
    **{
        name: Race(work, experiment, settings, "ours", [Entry("overlap", 1, {"resources.overlap": True})], 1, rounds=8)
        for name, work, experiment, settings in [
            ("overlap", "`four-rooms`", "four-rooms", {}),
            ("overlap-one-thread", "`four-rooms`, the pool on one core", "four-rooms", {"resources.pool.threads": 1}),
            ("overlap-quickstart", "`quickstart`", "quickstart", {}),
        ]
    },
}


def speed(turns: Sequence[Turn]) -> float:
    return sum(turn.steps for turn in turns) / sum(turn.seconds for turn in turns)


def compared(ours: Sequence[Turn], theirs: Sequence[Turn]) -> dict[str, Any]:
    """The ratio of the totals, and the quartiles of the rounds' own ratios."""
    low, _, high = statistics.quantiles((speed([a]) / speed([b]) for a, b in zip(ours, theirs, strict=True)), n=4)
    speeds = {"steps_per_second": speed(ours), "baseline_steps_per_second": speed(theirs)}
    return {"ratio": speed(ours) / speed(theirs), "quartiles": [low, high], **speeds}


def _whole_run_seconds(contender: Contender, turns: Sequence[Turn]) -> float:
    return contender.start_seconds + WHOLE_RUN_STEPS / speed(turns)


def run_race(race: Race) -> list[dict[str, Any]]:
    with contextlib.ExitStack() as stack:
        students = stack.enter_context(tempfile.TemporaryDirectory())  # empty, so that start-up includes the fitting
        stack.enter_context(mock.patch.dict(os.environ, HF_ASSETS_CACHE=students))

        def enter(module: str, settings: Mapping[str, Any]) -> Contender:
            settings = {**race.settings, **settings, "env_steps": 10**9}
            contender = Contender(f"benchmarks.speed.{module}", race.experiment, settings)
            return stack.enter_context(contextlib.closing(contender))

        ours = [enter("ours", entry.settings) for entry in race.entries]
        cold = [contender.take() for contender in ours]
        for contender in ours:
            contender.take(race.warm_up - 1)
        (baseline := enter(race.baseline, {})).take()
        rounds = [[baseline.take(), *(each.take(race.iterations) for each in ours)] for _ in range(race.rounds)]
    theirs, *turns = zip(*rounds, strict=True)
    return [
        {
            "work": f"{race.work}, {entry.label}",
            "baseline": race.baseline,
            "target": entry.target,
            **compared(own, theirs),
            "whole_run_ratio": _whole_run_seconds(baseline, theirs) / _whole_run_seconds(contender, own),
            "cold_steps_per_second": speed([first]),
            "start_seconds": contender.start_seconds,
            "baseline_start_seconds": baseline.start_seconds,
            "gigabytes": contender.memory.gigabytes,
            "baseline_gigabytes": baseline.memory.gigabytes,
        }
        for entry, contender, first, own in zip(race.entries, ours, cold, turns, strict=True)
    ]
