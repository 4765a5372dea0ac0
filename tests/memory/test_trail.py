import itertools

import numpy as np

from helm_rllib.memory import trail
from helm_rllib.memory.bag import Bag
from helm_rllib.memory.trail import Trail, trail_width

PLAIN = {"bag_mean": np.ones(1, np.float32), "bag_whitening": np.full((1, 1), 0.5, np.float32)}


def walk(memory, frames, ages=None):
    """One env, whose frames are numbers."""
    ages = range(len(frames)) if ages is None else ages
    steps = zip(frames, ages, strict=True)
    return [memory.step([bytes([x])], np.full((1, 1), x, np.float32), np.array([t]))[0].tolist() for x, t in steps]


def test_a_frame_recalls_its_latest_move_and_the_sum_of_its_distinct_ones():
    histories = walk(Trail(PLAIN, 1), [2, 3, 2, 4, 2, 3, 2, 2])
    assert [moves for _, *moves in histories] == [
        [0, 0],
        [0, 0],
        [0.5, 0.5],
        [0, 0],
        [1, 1.5],
        [-0.5, -0.5],
        [0.5, 1.5],
        [0, 1.5],  # a step that changed nothing is a move too
    ]


def test_an_episode_starts_with_nothing_and_no_move_spans_a_reset():
    assert walk(Trail(PLAIN, 1), [2, 3, 2, 3, 2], [0, 1, 0, 1, 2])[2:] == walk(Trail(PLAIN, 1), [2, 3, 2])


def test_a_frame_with_ever_new_successors_stays_bounded():
    frames = [frame for other in range(1, 50) for frame in (0, other)]
    assert walk(Trail(PLAIN, 1), [*frames, 0])[-1][2] == 2


def test_a_long_episode_forgets_what_it_saw_longest_ago(monkeypatch):
    monkeypatch.setattr(trail, "_MAX_PLACES", 3)
    latest = [history[1] for history in walk(Trail(PLAIN, 1), [0, 2, 0, 4, 6, 0, 2])]
    assert latest[-2:] == [2, 0]


def test_envs_are_apart_and_moves_are_in_the_largest_components():
    generator = np.random.default_rng(0)
    statistics = {"bag_mean": np.zeros(40, np.float32), "bag_whitening": np.eye(40, dtype=np.float32)}
    table = generator.normal(size=(4, 40)).astype(np.float32)
    together, bag, alone = Trail(statistics, 3), Bag(statistics, 3), [Trail(statistics, 1) for _ in range(3)]
    ages, seen = np.zeros(3, int), []
    for frames in generator.integers(4, size=(60, 3)):
        keys = [bytes([x]) for x in frames]
        histories = together.step(keys, table[frames], ages)
        assert (histories.shape, histories.dtype) == ((3, trail_width(40)), np.float32)
        np.testing.assert_array_equal(histories[:, :40], bag.step(keys, table[frames], ages))
        for row, each in enumerate(alone):
            np.testing.assert_array_equal(histories[row], each.step([keys[row]], table[frames[[row]]], ages[[row]])[0])
        seen = [*seen[: ages[0]], frames[0]]
        followers = [after for before, after in itertools.pairwise(seen) if before == frames[0]]
        move = table[followers[-1]] - table[frames[0]] if followers else np.zeros(40)
        np.testing.assert_allclose(histories[0, 40:72], move[-32:], atol=1e-6)
        ages = (ages + 1) * (generator.random(3) > 0.1)
