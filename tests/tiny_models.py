"""Tiny models with random weights, in folders of the published layouts."""

import json
import shutil
from types import SimpleNamespace

import torch
import transformers
from safetensors.torch import save_file

from tests.helpers import VECTORS

_WORDS = """
    red green blue key ball door wall box dog cat tree car road sky man woman child table chair house boat bird
    water grass train plane horse sheep pizza cake phone book clock beach snow kite bear bench street window
"""
WORDS = _WORDS.split()  # all are whole words of CLIP's vocabulary too
COLOURS = {"size": {"height": 28, "width": 28}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}


def shaken(model):
    """The initial ones and zeros of norms and biases would hide a mistake."""
    for name, parameter in model.named_parameters():
        if "ln_" in name or "norm" in name or "bias" in name:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def write_vocabulary(folder, tokens):
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))


def save_clip(folder):
    import open_clip

    vision = {"image_size": 32, "layers": 1, "width": 64, "patch_size": 8}
    text = {"context_length": 16, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1}
    config = {"embed_dim": 16, "quick_gelu": True, "vision_cfg": vision, "text_cfg": text}
    folder.mkdir()
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": {}}))


def save_all(root):
    torch.manual_seed(0)
    shared = {"vocab_size": 50, "bos_token_id": 7, "eos_token_id": 7, "initializer_range": 0.2}
    config = transformers.GPT2Config(n_positions=24, n_embd=32, n_layer=2, n_head=4, **shared)
    shaken(transformers.GPT2LMHeadModel(config)).save_pretrained(root / "gpt2")
    write_vocabulary(root / "gpt2", [*"abcdefghi", "key", *(f"Ġ{word}" for word in WORDS)])

    config = transformers.Dinov2Config(
        hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=28, patch_size=4, initializer_range=0.2
    )
    transformers.Dinov2Model(config).save_pretrained(root / "encoder")
    (root / "encoder" / "preprocessor_config.json").write_text(json.dumps(COLOURS))

    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "max_position_embeddings": 24}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes, **shared)
    shaken(transformers.LlamaForCausalLM(config)).save_pretrained(root / "llama")

    shutil.copytree(VECTORS / "trxl", root / "trxl")
    size = json.loads((root / "trxl/config.json").read_text())["vocab_size"]
    write_vocabulary(root / "trxl", [*(f"<{number}>" for number in range(size - len(WORDS))), *WORDS])

    save_clip(root / "clip")
    return SimpleNamespace(**{folder.name: str(folder) for folder in root.iterdir()})
