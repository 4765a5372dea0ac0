import json

import numpy as np
import pytest
import torch
from PIL import Image

from helm_rllib.analysis.pictures import read_image
from helm_rllib.analysis.probe import hellinger
from helm_rllib.analysis.probe_frames import key_and_ball
from tests.helpers import tiny, write_experiment


@pytest.fixture
def probe(cli, models, tmp_path):
    def run(*arguments, memory="helm_v2"):
        file = write_experiment(tmp_path / "experiment.yaml", tiny(models, memory))
        return cli("probe", file, "--draws", 4, "--out", tmp_path / "plot.png", *arguments)

    return run


def saved(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


def test_hellinger_by_hand():
    p, q = torch.tensor([[1.0, 0], [1, 0], [0.36, 0.64]]), torch.tensor([[1.0, 0], [0, 1], [0.64, 0.36]])
    assert hellinger(p, q).tolist() == pytest.approx([0, 1, 0.2])


def test_the_key_and_the_ball_differ_in_the_cues_tile_alone():
    rows, columns = (key_and_ball()[0] != key_and_ball()[1]).any(axis=-1).nonzero()
    assert len(rows) == 29
    assert len(set(zip(rows // 8, columns // 8, strict=True))) == 1


def test_the_default_probe_prints_both_tables_and_draws_the_plot(probe, models, tmp_path):
    result = probe(memory="shelm")
    assert result.code == 0
    assert all(
        text in result.out for text in ("key against ball", "helm, beta 1000", "shelm", "Hellinger", models.gpt2)
    )
    assert read_image(tmp_path / "plot.png").std() > 10


def test_own_images_collapse_if_alike_and_not_if_unlike(probe, tmp_path):
    left = np.zeros((20, 20, 3), np.uint8)
    left[:, :10] = 255
    alike = left.copy()
    alike[0, 0] = 254
    first = saved(tmp_path / "$x_{.png", left)
    results = [
        json.loads(probe("--json", "--images", first, saved(tmp_path / "b.png", b)).out) for b in (alike, 255 - left)
    ]
    assert [result["collapsed_at"] for result in results] == [[100, 500, 1000, 5000], []]
    assert results[0]["same_nearest_token"] == 1
    assert results[1]["hellinger"][-1]["mean"] > 0.7
    assert "random policy" in results[0]["statistics"]  # they have the size of the experiment's frames
    large = [saved(tmp_path / f"{n}.png", x.repeat(20, 0)) for n, x in enumerate((left, 255 - left))]
    assert "shifted copies" in probe("--images", *large, memory="helm").out


def test_mistakes_exit_2_and_replace_no_image(probe, tmp_path):
    a, b = (saved(tmp_path / f"{side}.png", np.zeros((side, 9, 3), np.uint8)) for side in (8, 9))
    for arguments, message in [
        (("--images", a, b), "of one size"),
        (("--images", a, a), "same pixels"),
        (("--images", a, tmp_path / "experiment.yaml"), "cannot read the image"),
        (("--images", a, b, "--out", a), "would replace"),
        (("--out", tmp_path / "plot.txt"), "must be a file that ends"),
        (("--set", "memory.method=lstm"), "has no language model"),
    ]:
        result = probe(*arguments)
        assert (result.code, message in result.err) == (2, True), result.err


def test_grey_deep_and_transparent_images_are_read_as_they_look(tmp_path):
    assert read_image(saved(tmp_path / "a.png", np.full((2, 2), 0x8000, np.uint16))).tolist() == [[[128] * 3] * 2] * 2
    assert read_image(saved(tmp_path / "b.png", np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], np.uint8))).tolist() == [
        [[0] * 3, [9] * 3]
    ]


@pytest.mark.hub
def test_on_real_token_embeddings_the_hellinger_curve_is_p1s(cli, tmp_path):
    arguments = ("--set", "memory.method=helm", "--draws", 8, "--out", tmp_path / "plot.svg", "--json")
    result = json.loads(cli("probe", *arguments).out)
    curve = {row["inverse_temperature"]: row["mean"] for row in result["hellinger"]}
    assert [curve[beta] for beta in (1, 10, 100)] == pytest.approx([0.00036, 0.0036, 0.035], rel=0.15)
    assert 100 in result["collapsed_at"]
