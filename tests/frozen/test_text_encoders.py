import json
import logging
import pickle
import shutil
from collections import Counter, OrderedDict
from types import SimpleNamespace

import pytest
import torch
import transformers
from torch.testing import assert_close

from helm_rllib.errors import UserError
from helm_rllib.frozen.loading import load_image_encoder, load_text_encoder, load_vocabulary
from helm_rllib.frozen.sources import locate
from helm_rllib.frozen.vocabulary import unmarked_pieces, whole_words
from helm_rllib.frozen.weights import same_fingerprint
from tests.frozen.test_image_encoders import CPU, FRAMES, MakesAFolder, as_pixels, relative_error
from tests.tiny_models import COLOURS, WORDS

TEXTS = ["key", "a red ball beside the green door", ""]
BERT = {"vocab_size": 45, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def load(name):
    return load_text_encoder(locate(str(name), use="text"), CPU)


def save_with_word_pieces(model, folder):
    model.eval().save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]) + "\n")
    return model, transformers.AutoTokenizer.from_pretrained(folder)


@torch.no_grad()
def test_clips_text_tower_matches_open_clip_on_its_full_context(models):
    import open_clip

    model, _ = open_clip.create_model_from_pretrained(f"local-dir:{models.clip}")
    expected = model.eval().encode_text(open_clip.tokenize(TEXTS, 16))
    assert_close(load(models.clip)(TEXTS), expected, atol=1e-5, rtol=0)


@torch.no_grad()
def test_a_plain_encoder_is_averaged_and_a_sentence_encoder_follows_its_files(tmp_path):
    model, tokenizer = save_with_word_pieces(transformers.BertModel(transformers.BertConfig(**BERT)), tmp_path)
    alone = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]
    assert_close(load(tmp_path)(TEXTS), torch.stack([each.mean(0) for each in alone]))

    def describe(*steps):
        (tmp_path / "modules.json").write_text(
            json.dumps([{"type": f"x.models.{step}", "path": f"{n}_{step}"} for n, step in enumerate(steps)])
        )

    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    describe("Transformer", "Pooling", "Normalize")
    assert_close(load(tmp_path)(TEXTS), torch.stack([each[0] / each[0].norm() for each in alone]))
    first_token = load(tmp_path).fingerprint
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode": "mean"}')  # as version 6 saves it
    assert_close(load(tmp_path)(TEXTS), torch.stack([each.mean(0) / each.mean(0).norm() for each in alone]))
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_max_tokens": true}')
    assert not same_fingerprint(load(tmp_path).fingerprint, first_token)
    (tmp_path / "2_Dense").mkdir()
    dense = {"in_features": 16, "out_features": 4, "bias": False, "activation_function": "torch.nn.Tanh"}
    (tmp_path / "2_Dense/config.json").write_text(json.dumps(dense))
    torch.save({"linear.weight": torch.eye(4, 16)}, tmp_path / "2_Dense/pytorch_model.bin")
    describe("Transformer", "Pooling", "Dense")
    assert_close(load(tmp_path)(TEXTS), torch.stack([each.amax(0)[:4].tanh() for each in alone]))
    describe("Transformer", "Pooling", "CNN")
    with pytest.raises(UserError, match="CNN"):
        load(tmp_path)
    (tmp_path / "vocab.txt").unlink()
    with pytest.raises(UserError, match="which name its tokens"):
        load(tmp_path)


@torch.no_grad()
def test_both_towers_of_a_dual_encoder_match_transformers(tmp_path):
    vision = {"image_size": 64, "width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 32}
    config = transformers.AlignConfig(text_config=BERT, vision_config=vision, projection_dim=32)
    torch.manual_seed(0)
    model = transformers.AlignModel(config)
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.BatchNorm2d):
            module.reset_parameters()
    model, tokenizer = save_with_word_pieces(model, tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(COLOURS | {"size": 64}))
    pixels = as_pixels(64, COLOURS["image_mean"], COLOURS["image_std"])
    expected = model(pixel_values=pixels, **tokenizer(TEXTS, padding=True, return_tensors="pt"))
    images = load_image_encoder(locate(str(tmp_path)), None, "float32", CPU)(torch.from_numpy(FRAMES))
    assert_close(torch.nn.functional.normalize(load(tmp_path)(TEXTS)), expected.text_embeds)
    assert relative_error(images / images.norm(dim=1, keepdim=True), expected.image_embeds) < 0.03


@pytest.mark.parametrize(("status", "warnings"), [(404, 0), (503, 2)])
def test_a_file_that_may_exist_but_cannot_be_had_is_not_skipped_in_silence(tmp_path, monkeypatch, status, warnings):
    def download(_, file, **__):
        if file in ("modules.json", "tokenizer_config.json"):
            error = OSError("no")
            error.response = SimpleNamespace(status_code=status)
            raise error
        (tmp_path / file).write_text('{"model_type": "bert"}')
        return tmp_path / file

    said = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr(logging.getLogger("helm_rllib"), "warning", lambda *parts: said.append(parts))
    locate("some/encoder", use="text")
    assert len(said) == warnings


@pytest.mark.parametrize("kind", ["encoder", "gpt2", "trxl"])
def test_other_models_are_no_text_encoders(models, kind):
    with pytest.raises(UserError, match="not a text encoder"):
        load(getattr(models, kind))


@pytest.mark.parametrize(
    "tokens",
    [
        ["<eos>", "cat", "Cat", "né", "9"],
        ["cat", "Ġcat", "ĠCat", "s", "Ġ9"],
        ["cat", "▁cat", "▁Cat", "s", "▁"],
        ["cat", "cat</w>", "Cat</w>", "s", "!</w>"],
        ["##cat", "cat", "Cat", "##s", "[CLS]"],
    ],
)
def test_each_kind_of_tokenizer_gives_its_whole_words(tokens):
    assert whole_words({token: number for number, token in enumerate(tokens)}) == {"cat": 1, "Cat": 2}


def test_clips_words_and_the_pieces_that_p1_matches():
    vocabulary = load_vocabulary(locate("random:clip-rn50"))
    assert sum(token.endswith("</w>") for token in vocabulary) == 34_483
    assert whole_words(vocabulary)["key"] == vocabulary["key</w>"]
    assert unmarked_pieces(vocabulary)["key"] == vocabulary["key"]


@pytest.mark.parametrize(
    ("name", "save"), [("vocab.bin", torch.save), ("vocab.pkl", lambda x, path: path.write_bytes(pickle.dumps(x)))]
)
def test_transformer_xls_older_vocabulary_file_is_read_but_never_run(models, tmp_path, name, save):
    folder = shutil.copytree(models.trxl, tmp_path / "model")
    (folder / "vocab.json").write_text('{"a": 0, "b": 2}')
    with pytest.raises(UserError, match="does not map tokens"):
        load_vocabulary(locate(str(folder)))
    (folder / "vocab.json").unlink()
    save({"counter": Counter(a=1), "sym2idx": OrderedDict(a=1), "idx2sym": ["<eos>", "a"]}, folder / name)
    assert load_vocabulary(locate(str(folder))) == {"<eos>": 0, "a": 1}
    save({"idx2sym": MakesAFolder(tmp_path / "ran")}, folder / name)
    with pytest.raises(UserError, match="cannot load"):
        load_vocabulary(locate(str(folder)))
    assert not (tmp_path / "ran").exists()
