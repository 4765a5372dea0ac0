"""An observation here is its episode's number times 1000 plus its step, so a sample shows where it came from."""

import tracemalloc

import numpy as np
import pytest

from helm_rllib.algorithms.replay import SequenceReplay


def add(replay, episode, start, stop, is_done):
    marks = 1000 * episode + np.arange(start, stop + 1)
    replay.add(str(episode), {"image": marks}, {"reward": -marks[:-1]}, is_done)


def sequences(replay):
    """Each as (burn-in, trained observations)."""
    sample, found = replay.sample(3000, 0, 0, np.random.default_rng(0)), set()
    rows = zip(
        sample.earlier["image"],
        sample.burn_ins,
        sample.inputs["image"],
        sample.steps["reward"],
        sample.real,
        strict=True,
    )
    for earlier, burn_in, trained, rewards, real in rows:
        assert np.array_equal(rewards[real], -trained[:-1][real])
        found.add((tuple(earlier[len(earlier) - burn_in :].tolist()), tuple(trained[: real.sum() + 1].tolist())))
    return found


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (1, {((), (0, 1))}),
        (4, {((), (0, 1, 2, 3, 4))}),
        (5, {((), (0, 1, 2, 3, 4)), ((0, 1), (2, 3, 4, 5))}),
        (8, {((), (0, 1, 2, 3, 4)), ((0, 1), (2, 3, 4, 5, 6)), ((1, 2, 3), (4, 5, 6, 7, 8))}),
    ],
)
@pytest.mark.parametrize("piece", [1, 3, 8])
def test_sequences_by_hand_however_the_episode_is_cut(steps, expected, piece):
    replay = SequenceReplay(100, length=4, stride=2, burn_in=3)
    for start in range(0, steps, piece):
        add(replay, 0, start, min(steps, start + piece), start + piece >= steps)
    assert sequences(replay) == expected
    assert replay.entries == steps + 1  # each frame once


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("capacity", [12, 40, 150])
def test_interleaved_episodes_never_mix_as_the_ring_wraps(seed, capacity):
    generator, replay, names = np.random.default_rng(seed), SequenceReplay(capacity, 5, 3, 2), iter(range(3, 999))
    envs = [[episode, 0] for episode in range(3)]
    for turn in range(120):
        env, count, is_done = envs[generator.integers(3)], int(generator.integers(1, 8)), generator.random() < 0.2
        add(replay, env[0], env[1], env[1] + count, is_done)
        env[:] = (
            (next(names), 0) if is_done or generator.random() < 0.05 else (env[0], env[1] + count)
        )  # or its runner died
        if turn % 20 == 19 and len(replay):
            assert all((np.diff(earlier + trained) == 1).all() for earlier, trained in sequences(replay))
    assert len(replay) <= capacity >= len(replay._open)


def test_priorities_set_the_chances_and_the_weights_and_a_new_sequence_gets_the_highest():
    replay = SequenceReplay(100, 4, 4, 0)
    add(replay, 0, 0, 8, True)
    assert len(replay) == 2
    replay.set_priorities(np.array([0, 1]), np.array([1.0, 16.0]))
    add(replay, 1, 0, 4, True)
    sample = replay.sample(9000, 0.5, 0.5, np.random.default_rng(0))
    assert np.bincount(sample.rows) == pytest.approx([1000, 4000, 4000], rel=0.1)
    assert dict(zip(sample.rows.tolist(), sample.weights.tolist(), strict=True)) == {0: 1, 1: 0.5, 2: 0.5}


def test_adding_touches_no_more_memory_late_in_an_episode_than_early():
    replay, frames, peaks = SequenceReplay(12_000, 100, 50, 20), np.zeros((51, 500), np.uint8), []
    for _ in range(220):
        tracemalloc.start()
        replay.add("long", {"image": frames}, {"reward": np.zeros(50)}, False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max(peaks[-10:]) < 1.5 * max(peaks[5:15])


def copy_of(replay, capacity, env_steps):
    contents, copy = replay.contents(env_steps), SequenceReplay(capacity, 5, 3, 2)
    copy.restore(contents, env_steps)
    oldest, end = contents["held"].tolist()
    for start in range(oldest, end, 7):
        copy.restore_piece(replay.piece(start, min(end, start + 7)))
    return copy


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("capacity", [30, 60, 500])
def test_a_copy_of_any_capacity_has_the_sequences_that_fit_and_goes_on(seed, capacity):
    generator, replay = np.random.default_rng(seed), SequenceReplay(60, 5, 3, 2)
    for episode in range(20):
        add(replay, episode, 0, int(generator.integers(1, 12)), True)
    replay.set_priorities(np.arange(len(replay)), generator.random(len(replay)))
    copy = copy_of(replay, capacity, 0)
    if capacity < 60:
        assert set() < sequences(copy) < sequences(replay)
    else:
        assert sequences(copy) == sequences(replay) == sequences(copy_of(copy, 60, 0))
        drawn = [each.sample(9, 1, 1, np.random.default_rng(0)).weights for each in (copy, replay)]
        assert np.array_equal(*drawn)
    add(copy, 99, 0, 5, True)
    assert ((), tuple(range(99_000, 99_006))) in sequences(copy)
    assert all((np.diff(earlier + trained) == 1).all() for earlier, trained in sequences(copy))


def test_a_copy_lacks_the_steps_that_its_checkpoint_does_not_count():
    replay = SequenceReplay(60, 5, 3, 2)
    for episode in (1, 2):
        replay.env_steps = 100 * episode
        add(replay, episode, 0, 2, True)
    assert sequences(copy_of(replay, 60, 100)) == {((), (1000, 1001, 1002))}
