import pytest
import torch

from helm_rllib.frozen.student import Agreement, Student, fit_student, resized
from helm_rllib.networks.state import copied


def plain_frames(count, seed):
    colours = torch.randint(256, (count, 3), generator=torch.Generator().manual_seed(seed), dtype=torch.uint8)
    return colours[:, None, None].expand(-1, 16, 16, -1)


def teacher(frames):
    """It ignores blue, and minds red five times as much as green."""
    red, green, _ = frames[:, 0, 0].float().T
    return torch.stack([5 * red, green, green, 1000 + 0 * red], dim=1)


@pytest.fixture(scope="module")
def student():
    frames, before = plain_frames(300, 0), torch.get_rng_state()
    fitted = fit_student(frames, teacher(frames))
    assert torch.equal(before, torch.get_rng_state())
    return fitted


def test_on_unseen_frames_its_distances_are_the_teachers_in_the_teachers_units(student):
    frames = plain_frames(60, 1)
    ours, theirs = torch.pdist(student(frames)), torch.pdist(teacher(frames))
    assert student.width == 2 and (ours - theirs).norm() < 0.1 * theirs.norm()
    agreement = Agreement.of(student, frames, teacher(frames))
    assert agreement.frames == 60 and agreement.rank_correlation > 0.97 and agreement.explained_variance > 0.97


def test_agreement_with_another_teacher_is_poor_and_needs_distances_to_rank(student):
    frames = plain_frames(60, 1)
    agreement = Agreement.of(student, frames, teacher(frames.flip(-1)))
    assert agreement.rank_correlation < 0.3 and agreement.explained_variance < 0
    assert [Agreement.of(student, frames[:count], teacher(frames[:count])) for count in (1, 2)] == [None, None]


def test_its_arrays_give_the_same_student_whatever_else_is_in_the_batch(student):
    frames = plain_frames(8, 2)
    loaded = Student.of(copied(student.state_dict()), torch.device("cpu"))
    assert loaded.fingerprint == student.fingerprint
    torch.testing.assert_close(loaded(frames[:1]), student(frames)[:1], rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize(
    ("sides", "read"), [((72, 96), (72, 96)), ((480, 640), (96, 128)), ((3, 3), (16, 16)), ((1, 400), (16, 128))]
)
def test_it_reads_frames_of_any_size(student, sides, read):
    frames = torch.full((2, *sides, 3), 77, dtype=torch.uint8)
    small = resized(frames)
    assert small.shape[1:3] == read and (small == 77).all() and resized(small) is small
    assert torch.equal(student(frames), student(small))
