"""E3B, NovelD and ETD, by hand."""

import math

import numpy as np
import pytest
import torch

from helm_rllib.exploration.episodic_memory import EpisodeRings
from helm_rllib.exploration.etd import geometric_steps, quasimetric, symmetric_info_nce
from helm_rllib.exploration.normalisers import MovingAverages, Uncentred
from helm_rllib.exploration.pipeline import BonusTraining, Learners, Recorder, score_pieces
from helm_rllib.exploration.transitions import Piece, transitions_of
from helm_rllib.networks.moments import sums_of
from tests.exploration.bonuses import bonus_of, shades, step_at


def by_level(table):
    """In place of a network: a row of the table for each grey level."""
    return lambda frames: torch.tensor(table, dtype=torch.float32)[frames[:, 0, 0, 0].long()]


def recorded(bonus, levels, ages):
    recorder = Recorder(bonus, len(levels[0]))
    return np.array([recorder(step_at(*step))[:, 0] for step in zip(levels, ages, strict=True)])


def test_e3b_by_hand():
    bonus = bonus_of("e3b", embedding_size=2)
    bonus.controllable.embed.forward = by_level([[1, 0], [0, 2], [1, 1]])
    # Env 0's covariance goes from diag(0.1, 0.1) to diag(1.1, 0.1), diag(2.1, 0.1) and diag(2.1, 4.1).
    # Env 1's inverse is [[1.1, -1], [-1, 1.1]] / 0.21 after its first frame, and it begins anew at step 2.
    bonuses = recorded(bonus, [[0, 2], [0, 0], [1, 1], [2, 1]], [[0, 0], [1, 1], [2, 0], [3, 1]])
    assert bonuses[1:, 0] == pytest.approx([1 / 1.1, 4 / 0.1, 1 / 2.1 + 1 / 4.1])
    assert bonuses[[1, 3], 1] == pytest.approx([1.1 / 0.21, 4 / 4.1])


def test_noveld_by_hand():
    bonus, levels = bonus_of("noveld"), [0, 1, 2, 1, 3, 0]
    norms = by_level([2, 4, 1, 3])
    bonus.lifelong.errors_of = lambda frames, rows: norms(frames[rows]).square() / 128
    records = recorded(bonus, np.array(levels)[:, None], np.arange(6)[:, None])
    scores = score_pieces(bonus, bonus.normaliser(), [Piece(shades(levels), np.zeros(5), 0, records[1:], None)], None)
    assert scores.bonus == pytest.approx([4 - 1, 0, 0, 3 - 2, 0])  # the second falls; the third and last are repeats


def test_novelds_novelty_is_the_norm_of_rnds_error():
    bonus, frames = bonus_of("noveld", previous_share=0), shades([10, 200])
    scores = score_pieces(bonus, bonus.normaliser(), [Piece(frames, np.zeros(1), 0, np.ones((1, 1)), None)], None)
    x = torch.full((1, 20, 20, 3), 5.0)  # whitened by the prior, and clipped
    error = bonus.lifelong.predictor(x) - bonus.lifelong.target(x)
    assert scores.bonus[0] == pytest.approx(float(error.detach().norm()), rel=1e-4)


def test_etds_distance_and_loss_by_hand():
    x, y = torch.tensor([[3.0, 1, 0, 0]]), torch.tensor([[1.0, 2, 3, 4]])
    assert [float(quasimetric(*pair)) for pair in ((x, y), (y, x), (x, x))] == [2 + 5, 1 + 5, 0]
    losses = symmetric_info_nce(torch.tensor([[3.0, 1], [2, 4]]).log())
    assert losses.tolist() == pytest.approx([-math.log(3 / 4 * 3 / 5) / 2, -math.log(4 / 6 * 4 / 5) / 2])


def test_etds_bonus_is_the_least_distance_from_an_earlier_frame():
    bonus = bonus_of("etd", embedding_size=2)
    bonus.distance.embed.forward = by_level([[0, 0, 9], [2, 1, 9], [1, 4, 9]])
    bonuses = recorded(bonus, [[0, 1], [1, 0], [2, 2], [0, 1]], [[0, 0], [1, 1], [2, 0], [3, 1]])
    assert bonuses.T.tolist() == [[0, 1, min(4, 1 + 3), 0], [0, 2 + 1, 0, 3]]


def test_etds_pairs_lie_a_geometric_number_of_steps_apart_within_their_piece():
    draws = geometric_steps((torch.arange(700) + 0.5) / 700, torch.full((700,), 3), 0.5)
    assert draws.bincount().tolist() == [0, 400, 200, 100]
    pieces = [Piece(shades(levels), np.zeros(len(levels) - 1), 0, None, None) for levels in ([5, 6, 7], [9, 5])]
    steps = transitions_of(pieces, torch.device("cpu")).subset(torch.tensor([2, 0, 1]))
    assert steps.steps_left.tolist() == [1, 2, 1]
    assert steps.frames[steps.ahead(steps.steps_left), 0, 0, 0].tolist() == [5, 7, 7]


def test_etd_learns_which_way_time_runs():
    bonus, frames = bonus_of("etd", learning_rate=1e-3, pair_discount=0.5), np.zeros((8, 20, 20, 3), np.uint8)
    for place, frame in enumerate(frames):
        frame[2 * place : 2 * place + 2] = 255
    steps = transitions_of([Piece(frames, np.zeros(7), 0, None, None)] * 8, torch.device("cpu"))
    training = BonusTraining(bonus, Learners())
    for seed in range(150):
        training.learn(steps, seed)
    with torch.no_grad():
        points = bonus.distance.embed(torch.from_numpy(frames))[:, :-1]
    distances = quasimetric(points, points)
    assert distances[2, 3] < distances[2, 6] < distances[6, 2]


def test_the_rings_keep_the_newest_of_each_episode():
    rings, both = EpisodeRings(2, 1, capacity=20), np.arange(2)
    for t in range(25):
        rings.clear(np.array([False, t == 22]))
        rings.add(both, torch.full((2, 1), float(t)))
    stored, is_stored = rings.of(both)
    assert [sorted(stored[row, is_stored[row], 0].tolist()) for row in both] == [list(range(5, 25)), [22, 23, 24]]


def test_their_normalisers_by_hand():
    uncentred, moving = Uncentred(), MovingAverages()
    for batch in ([1.0, 5.0], [11.0, 19.0]):
        for normaliser in (uncentred, moving):
            normaliser.add(sums_of(torch.tensor(batch)))
    assert float(uncentred.standardise(torch.tensor(9.0))) == pytest.approx(9 / 46**0.5, rel=1e-3)
    assert (float(moving.mean), float(moving.variance)) == pytest.approx((0.9 * 3 + 1.5, 0.9 * 4 + 1.6))
