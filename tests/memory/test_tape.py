import numpy as np
import torch

from helm_rllib.memory.tape import Tape, TapeReader, TapeShape

# The second component is the larger, as in `fit_bag`.
PLAIN = {"bag_mean": np.ones(1, np.float32), "bag_whitening": np.array([[-1, 2]], np.float32)}


def test_a_tape_keeps_the_first_steps_of_its_own_episode():
    tape = Tape(PLAIN, envs=2, length=3)
    steps = [([2, 0], [0, 0]), ([3, 0], [1, 1]), ([2, 5], [2, 0]), ([9, 0], [3, 1])]
    histories = [tape.step([], np.array(frames, np.float32)[:, None], np.array(ages)) for frames, ages in steps]
    assert [each.tolist() for each in histories] == [
        [[0, -1, 2, 2, 0, 0], [0, 1, -2, -2, 0, 0]],
        [[1, -2, 4, 2, 4, 0], [1, 1, -2, -2, -2, 0]],
        [[2, -1, 2, 2, 4, 2], [0, -4, 8, 8, 0, 0]],
        [[2, -8, 16, 2, 4, 2], [1, 1, -2, 8, -2, 0]],
    ]
    assert {(each.dtype.name, each.shape[1]) for each in histories} == {("float32", TapeShape(3, 2).width)}


def test_the_reader_gives_the_clock_the_present_and_at_first_the_mean_of_what_is_written():
    reader = TapeReader(TapeShape(length=3, components=3))
    torch.nn.init.zeros_(reader.scores)
    features = reader(torch.tensor([[[1.0, 7, 3, 20, 1, 10, 3, 20, 99, 99]]]))
    assert (features.tolist(), reader.features) == ([[[0, 8, 0, 21, 9, 60, 6, 45, 6, 45]]], 10)


def test_attention_at_some_clocks_is_those_rows_of_the_whole_smoothed_table():
    torch.manual_seed(0)
    reader, clocks = TapeReader(TapeShape(length=20, components=2)), torch.randint(20, (3, 5))
    table = (reader.sharing @ reader.scores).masked_fill(reader.is_ahead, -torch.inf).softmax(dim=-1)
    torch.testing.assert_close(reader.attention(clocks), table[:, clocks].permute(1, 2, 0, 3))


def test_the_reader_learns_which_place_to_read_at_each_time():
    torch.manual_seed(0)
    reader, wanted = TapeReader(TapeShape(length=40, components=8)), {20: 7, 30: 2, 39: 25}
    optimiser = torch.optim.Adam(reader.parameters(), 1e-3)
    clocks, places = (torch.tensor(list(each)).repeat(16) for each in (wanted, wanted.values()))
    for _ in range(150):
        tapes = torch.randn(48, 40, 4)
        read = reader(torch.cat([clocks[:, None], torch.zeros(48, 8), tapes.flatten(1)], dim=1))[:, -4:]
        optimiser.zero_grad()
        (read / 3 - tapes[range(48), places]).square().mean().backward()
        optimiser.step()
    assert reader.attention(clocks)[range(48), -1, places].min() > 0.9
