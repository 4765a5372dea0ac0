import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from helm_rllib.analysis.captions import Captioned, choose_pairs
from helm_rllib.analysis.map_accuracy import accuracy, cross_validate
from helm_rllib.analysis.token_ranking import Ranker, ranking_scores
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.memory.bridge import random_orthogonal
from helm_rllib.memory.word_pairs import WordPairs
from tests.tiny_models import WORDS


def turned_pairs(words, width, noise):
    """Tokens that are the encoder's embeddings, turned into a wider space, scaled and moved."""
    generator = torch.Generator().manual_seed(0)
    encoded = torch.randn(words, width, generator=generator)
    turned = encoded @ random_orthogonal(width, 2 * width, generator)
    tokens = 0.1 * (turned + noise * torch.randn(turned.shape, generator=generator)) + 0.02
    return WordPairs([f"w{n}" for n in range(words)], 3 * encoded + 0.5, tokens)


@pytest.fixture
def coco(tmp_path):
    generator = np.random.default_rng(0)
    for number in range(4):
        Image.fromarray(generator.integers(256, size=(20 + number, 30, 3), dtype=np.uint8)).save(
            tmp_path / f"{number}.jpg"
        )
    data = {
        "images": [{"id": 7 * number, "file_name": f"{number}.jpg"} for number in range(4)],
        "annotations": [
            {"image_id": 7 * (n % 4), "caption": " ".join(WORDS[n : n + 5 - (n % 4 == 3)])} for n in range(8)
        ],
    }
    (tmp_path / "captions.json").write_text(json.dumps(data), encoding="utf-8-sig")
    return tmp_path / "captions.json"


@pytest.fixture
def align(cli, models):
    return lambda *arguments: cli("align", "--text-encoder", models.clip, "--language-model", models.trxl, *arguments)


def test_accuracy_mrr_and_ndcg_by_hand():
    assert accuracy(torch.tensor([[1.0, 0.1], [1.0, 0.9]]), torch.tensor([[1.0, 0.0], [0.0, 50.0]])) == 0.5
    mrr, ndcg = ranking_scores(torch.tensor([[0.1, 0.9, 0.5, 0.7]] * 2), [[2, 3], [1]])  # ranks 3 and 2; rank 1
    assert mrr.tolist() == [0.5, 1]
    assert ndcg.tolist() == pytest.approx([(1 / math.log2(3) + 1 / 2) / (1 + 1 / math.log2(3)), 1])


def test_cross_validation_finds_a_true_map_and_is_not_fooled_by_memorising():
    scores = cross_validate(turned_pairs(300, 16, noise=0.1), seed=0)
    assert scores.pop("random_orthogonal")["test"] < 0.1
    assert all(each["test"] > 0.98 for each in scores.values())
    unrelated = cross_validate(turned_pairs(100, 90, noise=1000), seed=0)["least_squares"]
    assert (unrelated["train"], unrelated["test"] < 0.2) == (1, True)


def test_images_near_their_captions_words_stay_near_them_after_the_map_only():
    pairs, relevant = turned_pairs(400, 32, noise=0.1), [[n, n + 200] for n in range(100)]
    images = pairs.encoded[torch.tensor(relevant)].sum(dim=1) + 0.5
    ranker = Ranker(pairs, TokenTable([(pairs.tokens, None)]), images, seed=0)
    table = {name: {k: v["mean"] for k, v in row.items()} for name, row in ranker.table(images, relevant).items()}
    assert table["encoder_space"]["relative_ndcg"] == 1
    assert min(table[name]["mrr"] for name in ("encoder_space", "procrustes", "procrustes + attention, beta 100")) > 0.8
    assert max(table[name]["mrr"] for name in ("helm_v2", "rand_ortho", "random_ranking")) < 0.1
    assert set(ranker.nearest(images[:1], 2)["procrustes"][0]) == {"w0", "w200"}


def test_captions_match_by_stem_and_never_by_stop_word():
    here = Path(__file__)
    captioned = [Captioned(here, "The Dogs are running."), Captioned(here.parent / "test_probe.py", "a cat's dog")]
    pairs = choose_pairs([*captioned, Captioned(here.parent, "the dog")], ["the", "dog", "run", "runs", "cat"], 2, 9, 0)
    assert sorted(words for _, words in pairs) == [[1, 2, 3], [1, 4]]


def test_the_verb_gives_all_three_tables(align, coco):
    arguments = ("--captions", coco, "--image", coco.parent / "0.jpg")
    result = json.loads(align(*arguments, "--json").out)
    assert (result["shared_words"], result["captioned_images"]) == (len(WORDS), 3)  # one has four words only
    assert set(result["nearest"][0]["procrustes"]) < set(WORDS)
    text = align(*arguments).out
    assert all(name in text for name in ("least_squares", "ridge", "robust_procrustes", "relative NDCG", "nearest"))


def test_mistakes_exit_2(align, coco, models):
    (bad := coco.with_name("bad.json")).write_text('{"images": []}')
    for arguments, message in [
        (("--captions", bad), "lacks 'annotations'"),
        (("--captions", coco.with_name("absent.json")), "cannot read"),
        (("--captions", coco, "--image-folder", coco.parent / "absent"), "--image-folder"),
        (("--captions", coco, "--min-caption-words", 9), "lower --min-caption-words"),
        (("--captions", coco, "--image-encoder", models.encoder), "share no space"),
        (("--image", coco), "cannot read the image"),
        (("--language-model", models.encoder), "neither a causal"),
    ]:
        result = align(*arguments)
        assert (result.code, message in result.err) == (2, True), result.err


@pytest.mark.hub
def test_on_real_weights_procrustes_is_far_above_a_random_map(cli):
    models = ("--text-encoder", "sentence-transformers/all-MiniLM-L6-v2", "--language-model", "distilbert/distilgpt2")
    scores = json.loads(cli("align", *models, "--max-words", 800, "--json").out)["accuracy"]
    assert scores["procrustes"]["test"] > 0.3 > 10 * scores["random_orthogonal"]["test"]
