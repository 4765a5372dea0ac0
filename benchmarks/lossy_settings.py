"""The error of each lossy precision on real weights and real frames.

    python -m benchmarks.lossy_settings

An error is the root mean square over features that were first standardised by float32's own statistics, as the
agent's inputs are. So 1 would be as large as the differences between frames. In brackets is its share of the norm.
"""

import numpy as np
import torch
from torch import Tensor

import helm_rllib
from helm_rllib.agent.calibration import random_play
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.errors import UserError
from helm_rllib.frozen.language import LanguageModel
from helm_rllib.frozen.loading import load_image_encoder, load_language_model
from helm_rllib.frozen.sources import locate
from helm_rllib.memory.bridge import METHODS, apply_bridge, fit_bridge, fit_moments

CPU, STEPS, LENGTH, PRECISIONS = torch.device("cpu"), 24, 16, ("int8", "bfloat16", "float16")
ENCODERS = {"clip-rn50": 224, "clip-vit-b-32": 224, "facebook/dinov2-small": 112, "timm/resnet18.a1_in1k": 64}
LANGUAGE_MODELS = [
    ("distilbert/distilgpt2", None),
    ("distilbert/distilgpt2", 2),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", None),
]


def show(name: str, exact: Tensor, rough: dict[str, Tensor]) -> None:
    _, std = fit_moments(exact)
    errors = {precision: ((each - exact) / std).square().mean().sqrt() for precision, each in rough.items()}
    shares = {precision: (each - exact).norm() / exact.norm() for precision, each in rough.items()}
    print(f"{name}: " + ", ".join(f"{key} {errors[key]:.3f} ({shares[key]:.1%})" for key in rough), flush=True)


def histories(model: LanguageModel, embeddings: Tensor) -> Tensor:
    """[B, T, E] -> [T x B, D]."""
    moments, generator = (model.token_mean, model.token_std), torch.Generator().manual_seed(0)
    fitted = fit_bridge(METHODS["helm_v2"], embeddings.flatten(0, 1), *moments, generator)
    cache, steps = model.new_cache(len(embeddings), LENGTH), torch.zeros(len(embeddings), dtype=torch.int64)
    return torch.cat(
        [model.step([apply_bridge(embeddings[:, t], fitted)], [steps + t], [cache])[0] for t in range(STEPS)]
    )


@torch.no_grad()
def main() -> None:
    settings = helm_rllib.load_experiment("p1-miniworld-four-rooms").env
    played = random_play(settings, inspect_task(settings), 0, STEPS)[:8]
    frames = torch.from_numpy(np.array([[frame for frame, _ in slot] for slot in played]))
    for name, size in ENCODERS.items():
        exact = load_image_encoder(locate(name), size, "float32", CPU)(frames.flatten(0, 1)).view(*frames.shape[:2], -1)
        some = frames[:, ::8].flatten(0, 1)  # half precision is very slow on most processors
        rough = {}
        for precision in PRECISIONS:
            try:
                rough[precision] = load_image_encoder(locate(name), size, precision, CPU)(some)
            except UserError as refusal:
                print(refusal)
        show(f"{name} at {size} px", exact[:, ::8].flatten(0, 1), rough)
    for name, layers in LANGUAGE_MODELS:
        source = locate(name, use="language")
        outputs = {
            each: histories(load_language_model(source, each, CPU, layers), exact) for each in ("float32", *PRECISIONS)
        }
        show(name + (f", {layers} layers" if layers else ""), outputs.pop("float32"), outputs)


if __name__ == "__main__":
    main()
