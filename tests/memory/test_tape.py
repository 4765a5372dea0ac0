import numpy as np
import torch

from helm_rllib.memory.tape import Tape, TapeReader, tape_width

PLAIN = {"bag_mean": np.ones(1, np.float32), "bag_whitening": np.full((1, 1), 2, np.float32)}


def test_a_tape_keeps_the_first_steps_of_its_own_episode():
    tape = Tape(PLAIN, envs=2, length=3)
    steps = [([2, 0], [0, 0]), ([3, 0], [1, 1]), ([2, 5], [2, 0]), ([9, 0], [3, 1])]
    histories = [tape.step([], np.array(frames, np.float32)[:, None], np.array(ages)) for frames, ages in steps]
    assert [each.tolist() for each in histories] == [
        [[0, 2, 0, 0], [0, -2, 0, 0]],
        [[1, 2, 4, 0], [1, -2, -2, 0]],
        [[2, 2, 4, 2], [0, 8, 0, 0]],
        [[2, 2, 4, 2], [1, 8, -2, 0]],
    ]
    assert {each.dtype for each in histories} == {np.dtype(np.float32)}


def test_the_reader_starts_with_the_clock_and_the_mean_of_what_is_written():
    reader = TapeReader(3, tape_width(3, 2))
    features = reader(torch.tensor([[[1.0, 1, 10, 3, 20, 99, 99]]]))
    assert (features.tolist(), reader.features) == ([[[0, 4, 0, 4, 30]]], 5)


def test_the_reader_learns_which_place_to_read_at_each_time():
    torch.manual_seed(0)
    reader, wanted = TapeReader(40, tape_width(40, 4)), {20: 7, 30: 2, 39: 25}
    optimiser = torch.optim.Adam(reader.parameters(), 1e-3)
    clocks, places = (torch.tensor(list(each)).repeat(16) for each in (wanted, wanted.values()))
    for _ in range(150):
        tapes = torch.randn(48, 40, 4)
        read = reader(torch.cat([clocks[:, None], tapes.flatten(1)], dim=1))[:, 40:]
        optimiser.zero_grad()
        (read / 2 - tapes[range(48), places]).square().mean().backward()
        optimiser.step()
    assert reader.attention()[clocks, places].min() > 0.9
