import numpy as np
import pytest
import torch
from torch import Tensor

from helm_rllib.exploration.base import Step
from helm_rllib.exploration.patches import SLOTS, PatchNovelty, Rarity, Sightings


def played(novelty, *episode):
    """The records after each action. A frame is two patches side by side, each of one grey level."""
    score = novelty.scorer(1)
    frames = torch.tensor(episode, dtype=torch.uint8).repeat_interleave(8, dim=1)[:, None, :, None].expand(-1, 8, -1, 3)
    records = [score(Step({"image": x[None]}, np.array([age]), [0], [], [])) for age, x in enumerate(frames)]
    return torch.from_numpy(np.concatenate(records[1:]))


@pytest.mark.parametrize("shape", [(56, 56, 3), (5, 5, 1), (21, 30, 4), (16, 9, 3)])
def test_any_pixel_changes_its_own_patchs_sighting_and_no_other(shape):
    generator = np.random.default_rng(0)
    frame = generator.integers(256, size=shape, dtype=np.uint8)
    y, x, channel = (generator.integers(side, size=300) for side in shape)
    changed = np.repeat(frame[None], 300, axis=0)
    changed[np.arange(300), y, x, channel] ^= (1 << generator.integers(8, size=300)).astype(np.uint8)
    rows, patches = np.nonzero(Sightings(shape)(changed) != Sightings(shape)(frame[None]))
    assert rows.tolist() == list(range(300))
    assert patches.tolist() == (y // 8 * -(-shape[1] // 8) + x // 8).tolist()


def test_the_same_patch_elsewhere_is_another_sighting():
    [sightings] = Sightings((56, 56, 3))(np.zeros((1, 56, 56, 3), np.uint8))
    assert len(set(sightings)) == 49
    assert 0 <= sightings.min() < sightings.max() < SLOTS


def test_a_new_frame_of_old_patches_earns_one_part_only_and_a_repeat_nothing():
    records = played(PatchNovelty((8, 16, 3)), (1, 1), (2, 2), (1, 2), (1, 3), (2, 2))
    assert records[:, 0].tolist() == [1, 1, 1, 0]
    assert (0.03 * records[:, 1]).tolist() == pytest.approx([2, 0, 1, 0])


def test_an_episode_forgets_the_one_before():
    novelty = PatchNovelty((8, 16, 3))
    score = novelty.scorer(1)
    frames = torch.arange(2, dtype=torch.uint8).view(2, 1, 1, 1, 1).expand(-1, 1, 8, 16, 3)
    records = [score(Step({"image": frames[age]}, np.array([age]), [0], [], [])) for age in (0, 1, 0, 1)]
    assert records[1].tolist() == records[3].tolist()


def test_a_sighting_is_worth_one_over_the_share_of_episodes_that_found_it():
    novelty = PatchNovelty((8, 16, 3))
    episodes = [played(novelty, (0, 0), (1, 0), (1, last)) for last in (2, 0, 0, 0)]
    novelty.score(torch.cat(episodes), Tensor.double)
    worth = played(novelty, (0, 0), (1, 0), (1, 2), (1, 3))[:, 1]
    assert worth.tolist() == pytest.approx([1 / 1.03, 1 / 0.28, 1 / 0.03])


def test_old_episodes_count_less():
    rarity = Rarity()
    rarity.add(torch.full((800,), 7), torch.tensor(800), Tensor.double)
    rarity.add(torch.zeros(0, dtype=torch.int64), torch.tensor(800), Tensor.double)
    assert float(rarity(torch.tensor(7))) == pytest.approx(1 / (1 / (1 + np.e) + 0.03))


def test_the_two_parts_count_equally_and_the_inspector_changes_nothing():
    novelty = PatchNovelty((8, 16, 3))
    records = played(novelty, (1, 1), (2, 2), (1, 2), (1, 3), (2, 2))
    expected = [4 / 3 + 8 / 3, 4 / 3, 4 / 3 + 4 / 3, 0]
    assert novelty.score(records, Tensor.double).tolist() == pytest.approx(expected)
    assert novelty.score(records[:1], None).tolist() == pytest.approx(expected[:1])
    assert float(novelty.rarity.episodes) == 1
