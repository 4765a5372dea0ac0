import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from helm_rllib.errors import UserError
from helm_rllib.frozen.clip_vit import ClipViT
from helm_rllib.frozen.images import ImageEncoder, Preprocessing, preprocess
from helm_rllib.frozen.loading import load_image_encoder, load_language_model
from helm_rllib.frozen.sources import BUILT_IN, Source, locate
from helm_rllib.frozen.weights import fingerprint, same_fingerprint

CPU = torch.device("cpu")
FRAMES = np.random.default_rng(0).integers(60, 200, (3, 15, 20, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)


def load(name, size=None, precision="float32", device=CPU):
    return load_image_encoder(locate(str(name)), size, precision, device)


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.hub)])
@torch.no_grad()
def test_dinov2_matches_transformers_on_whole_frames_resized_by_pillow(models, real):
    name, size = ("facebook/dinov2-small", 224) if real else (models.encoder, 28)
    source = locate(name)
    settings = source.config("preprocessor_config.json")
    pixels = as_pixels(size, settings["image_mean"], settings["image_std"])
    expected = transformers.AutoModel.from_pretrained(source.folder)(pixels).pooler_output
    assert relative_error(load(name)(torch.from_numpy(FRAMES)), expected) < 0.03


@pytest.mark.parametrize("vision", [{"layers": 1, "width": 64, "patch_size": 8}, {"layers": [1, 1, 1, 1], "width": 8}])
@torch.no_grad()
def test_a_clip_folder_matches_open_clip(tmp_path, vision):
    import open_clip

    text = {"context_length": 8, "vocab_size": 20, "width": 16, "heads": 2, "layers": 1}
    config = {"embed_dim": 16, "quick_gelu": True, "vision_cfg": {"image_size": 32, **vision}, "text_cfg": text}
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), tmp_path / "open_clip_model.safetensors")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": {}}))
    model, transform = open_clip.create_model_from_pretrained(f"local-dir:{tmp_path}")
    expected = model.eval().encode_image(torch.stack([transform(Image.fromarray(frame)) for frame in FRAMES]))
    assert relative_error(load(tmp_path)(torch.from_numpy(FRAMES)), expected) < 0.02
    with pytest.raises(UserError, match="fit only 32 pixels"):
        load(tmp_path, size=64)


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-5), ("bfloat16", 0.02), ("int8", 0.05)])
@torch.no_grad()
def test_our_vit_matches_open_clips_tower(tmp_path, precision, error):
    import open_clip

    vision = {"image_size": 24, "layers": 3, "width": 128, "patch_size": 8}
    torch.manual_seed(0)
    tower = open_clip.model._build_vision_tower(16, vision, quick_gelu=True).eval()
    for vector in (each for each in tower.parameters() if each.ndim == 1):
        vector.add_(0.3 * torch.randn_like(vector))
    save_file({f"visual.{k}": v for k, v in tower.state_dict().items()}, tmp_path / "open_clip_model.safetensors")
    source = Source("clip-vit-b-32", tmp_path, architecture="ViT-B-32-quickgelu")
    encoder = load_image_encoder(source, None, precision, CPU)
    frames = torch.from_numpy(FRAMES)
    assert isinstance(encoder.network, ClipViT)
    assert encoder.preprocessing == Preprocessing(24, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD, True)
    assert relative_error(encoder(frames), tower(preprocess(frames, encoder.preprocessing))) < error
    assert same_fingerprint(encoder.fingerprint, fingerprint(tower.parameters()))
    with pytest.raises(UserError, match="fit only 24 pixels"):
        load_image_encoder(source, 48, precision, CPU)


def test_the_built_in_clips_are_those_of_open_clip():
    import open_clip

    clips = [model for name, model in BUILT_IN.items() if name.startswith("clip-")]
    assert len(clips) == 9  # P1's table 2
    for model in clips:
        published = open_clip.get_pretrained_cfg(model.architecture, "openai")
        assert published["hf_hub"].rstrip("/") == model.hub_id
        assert published["quick_gelu"] is open_clip.get_model_config(model.architecture)["quick_gelu"] is True
        if model.architecture.startswith("ViT"):  # all else is as `ClipViT` takes it to be
            vision = open_clip.get_model_config(model.architecture)["vision_cfg"]
            assert set(vision) == {"image_size", "layers", "width", "patch_size"}
        assert (published["mean"], published["std"]) == (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)


@pytest.mark.parametrize("name", ["clip-rn50", "timm/resnet50_clip.openai"])
def test_a_clip_repository_gives_open_clips_weights_and_not_timms(tmp_path, monkeypatch, name):
    def download(_, file, **__):
        (tmp_path / file).write_text('{"architecture": "resnet50_clip"}')
        return tmp_path / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert locate(name).weights == [tmp_path / "open_clip_model.safetensors"]
    assert not (tmp_path / "model.safetensors").exists()


def as_pixels(size, mean, std):
    pixels = np.stack([Image.fromarray(frame).resize((size, size), Image.BICUBIC) for frame in FRAMES]) / 255
    return torch.tensor((pixels - mean) / std).float().permute(0, 3, 1, 2)


@pytest.mark.hub
@torch.no_grad()
def test_a_real_timm_resnet_matches_timm():
    import timm

    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    expected = model(as_pixels(224, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))
    assert relative_error(load("timm/resnet18.a1_in1k")(torch.from_numpy(FRAMES)), expected) < 0.03


@torch.no_grad()
def test_a_timm_vit_folder_matches_timm_at_another_size_and_loads_strictly(tmp_path):
    import timm

    arguments = {"embed_dim": 16, "depth": 1, "num_heads": 2}
    model = timm.create_model("vit_tiny_patch16_224", **arguments)
    timm.models._hub.save_for_hf(model, tmp_path, model_args=arguments, safe_serialization=True)
    plain = timm.create_model(f"local-dir:{tmp_path}", pretrained=True, num_classes=0, img_size=64).eval()
    assert relative_error(load(tmp_path, 64)(torch.from_numpy(FRAMES)), plain(as_pixels(64, 0.5, 0.5))) < 0.03
    save_file({k: v for k, v in model.state_dict().items() if k != "cls_token"}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="cannot load"):
        load(tmp_path)


def test_a_random_built_in_needs_no_download(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    embeddings = load("random:clip-rn50", size=32)(torch.from_numpy(FRAMES))
    assert embeddings.shape == (3, 1024)
    assert torch.cosine_similarity(embeddings[0], embeddings[1], dim=0) < 0.99  # without BatchNorm statistics, 1.000


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_lower_precisions_are_close_but_not_ignored(models, precision):
    frames = torch.from_numpy(FRAMES)
    assert 0 < relative_error(load(models.encoder, precision=precision)(frames), load(models.encoder)(frames)) < 0.1


def test_a_classifier_without_a_pooler_gives_its_class_token(models, tmp_path):
    config = transformers.ViTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16, image_size=28, patch_size=14
    )
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    shutil.copy(f"{models.encoder}/preprocessor_config.json", tmp_path)
    encoder = load(tmp_path, size=42)
    assert encoder.network.pooler is None
    assert encoder(torch.from_numpy(FRAMES)).shape == (3, 16)


@pytest.mark.parametrize(
    "settings",
    [{}, {"rescale_factor": 1 / 127.5, "rescale_offset": True, "do_normalize": False, "include_top": False}],
    ids=["EfficientNet", "ALIGN"],
)
def test_pixels_are_scaled_as_the_models_processor_would(models, tmp_path, settings):
    processor = transformers.EfficientNetImageProcessor(size={"height": 28, "width": 28}, **settings)
    processor.save_pretrained(folder := shutil.copytree(models.encoder, tmp_path / "model"))
    expected = processor(list(FRAMES), return_tensors="pt")["pixel_values"]
    assert relative_error(preprocess(torch.from_numpy(FRAMES), load(folder).preprocessing), expected) < 0.02


def test_a_masked_autoencoder_sees_the_whole_frame_and_any_other_random_encoder_is_refused(models, tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.ViTMAEModel(transformers.ViTMAEConfig(image_size=28, patch_size=7, **sizes)).save_pretrained(tmp_path)
    shutil.copy(f"{models.encoder}/preprocessor_config.json", tmp_path)
    encoder, frames = load(tmp_path), torch.from_numpy(FRAMES)
    assert relative_error(encoder(frames), encoder(frames)) < 1e-5
    with pytest.raises(ValueError, match="two different embeddings"):
        ImageEncoder(torch.nn.Identity(), lambda _, x: torch.rand_like(x), encoder.preprocessing, "float32", CPU)


def test_a_missing_weight_is_an_error(models, tmp_path):
    path = shutil.copytree(models.encoder, tmp_path / "model") / "model.safetensors"
    save_file({k: v.clone() for k, v in load_file(path).items() if "fc1" not in k}, path)
    with pytest.raises(UserError, match="its weights lack"):
        load(path.parent)


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("kind", ["encoder", "gpt2"])
def test_no_pickle_in_a_model_folder_is_run(models, tmp_path, kind):
    folder = shutil.copytree(getattr(models, kind), tmp_path / "model")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": MakesAFolder(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="cannot load"):
        load(folder) if kind == "encoder" else load_language_model(locate(str(folder)), "float32", CPU)
    assert not (tmp_path / "ran").exists()


def test_models_in_the_wrong_role_or_with_another_activation_are_errors(models, tmp_path):
    with pytest.raises(UserError, match="not an image encoder"):
        load(models.gpt2)
    with pytest.raises(UserError, match="neither a causal language model"):
        load_language_model(locate(models.encoder), "float32", CPU)
    config = shutil.copytree(models.gpt2, tmp_path / "model") / "config.json"
    config.write_text(config.read_text().replace("gelu_new", "relu"))
    with pytest.raises(UserError, match="activation_function"):
        load_language_model(locate(str(config.parent)), "float32", CPU)


@pytest.mark.parametrize("kind", ["encoder", "gpt2"])
def test_a_cached_model_asks_for_no_file_that_it_lacks(models, monkeypatch, kind):
    asked, folder = [], getattr(models, kind)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda _, file, **__: asked.append(file) or f"{folder}/{file}"
    )
    locate("some/model", use="image" if kind == "encoder" else "vocabulary")
    assert asked == ["config.json"]


def test_a_model_that_the_hub_lacks_names_the_alternatives(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("404")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(UserError, match=r"clip-rn50.*404.*random:NAME"):
        locate("clip-rn50")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_matches_the_cpu(models):
    frames = torch.from_numpy(FRAMES)
    on_gpu = load(models.encoder, device=torch.device("cuda"))(frames).cpu()
    assert relative_error(on_gpu, load(models.encoder)(frames)) < 0.01
