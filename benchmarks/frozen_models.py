"""The frozen models alone, at the paper's size with random weights. It needs only torch, timm and transformers.

    python -m benchmarks.frozen_models [--device cuda] [--envs 16 160] [--lengths 16 256]

Settings take turns. The share is of the rate of a large float32 product, or a float16 one for float16, timed beside
them. The encoder is CLIP RN50 as training runs it; without open_clip, it is timm's slower copy, and is named so.
"""

import argparse
import contextlib
import copy
import functools
import importlib.util
import json
import statistics
from collections.abc import Callable, Mapping
from unittest import mock

import timm
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.machine import hardware, matrix_rate, timed
from helm_rllib.frozen.devices import choose_device, cpu_kernels
from helm_rllib.frozen.images import ImageEncoder, Preprocessing, settle_batch_norms
from helm_rllib.frozen.loading import load_image_encoder
from helm_rllib.frozen.sources import locate
from helm_rllib.frozen.transformer_xl import WT103, TransformerXL, random_weights

ROUNDS = 9
_PRODUCTS = ("linear_pointwise", "aten::addmm", "aten::baddbmm", "aten::bmm", "conv2d_pointwise", "mkldnn_convolution")


def report(title: str, works: Mapping[str, Callable[[], object]], rows: int, flops: float, on: torch.device) -> None:
    types = {name: torch.float16 if "float16" in name else torch.float32 for name in works}
    seconds: dict[str, list[float]] = {name: [] for name in works}
    shares = copy.deepcopy(seconds)
    for work in works.values():
        work()
    for _ in range(ROUNDS):
        for name, work in works.items():
            seconds[name].append(timed(work, on))
            shares[name].append(rows * flops / seconds[name][-1] / 1e9 / matrix_rate(on, types[name], repeats=1))
    first = next(iter(seconds.values()))
    for name, own in seconds.items():
        low, ratio, high = statistics.quantiles((a / b for a, b in zip(first, own, strict=True)), n=4)
        products = f"; products take {share_of_products(works[name]):.0%}" if on.type == "cpu" else ""
        print(
            f"{title}, {name}: {1000 * statistics.median(own) / rows:.3g} ms each, {ratio:.2f}x ({low:.2f} to "
            f"{high:.2f}), {statistics.median(shares[name]):.0%} of the matrix rate{products}"
        )


def share_of_products(work: Callable[[], object]) -> float:
    own = cpu_kernels(torch.device("cpu"))
    marked = own and torch.profiler.record_function("our product")(own.multiplying.multiply)
    with (
        mock.patch.object(own.multiplying, "multiply", marked) if own else contextlib.nullcontext(),
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile,
    ):
        whole = timed(work, torch.device("cpu"))
    events = (event for event in profile.key_averages() if event.key.endswith((*_PRODUCTS, "our product")))
    return float(sum(event.self_cpu_time_total for event in events)) / 1e6 / whole


def language_models(precisions: list[str], envs: list[int], lengths: list[int], device: torch.device) -> None:
    weights = dict(random_weights(WT103))
    products = ("qkv_net.weight", "o_net.weight", "CoreNet.0.weight", "CoreNet.3.weight")
    flops = 2 * sum(weight.numel() for name, weight in weights.items() if name.endswith(products))
    models = {precision: TransformerXL(WT103, weights, precision, device) for precision in precisions}
    if device.type == "cuda":
        models["float16 without graphs"] = TransformerXL(WT103, weights, "float16", device)
        models["float16 without graphs"].uses_graphs = False
    for rows, length in [(rows, lengths[0]) for rows in envs] + [(envs[0], length) for length in lengths[1:]]:
        x, full = [torch.randn(rows, WT103["d_model"], device=device)], [torch.full((rows,), length)]
        works = {
            name: functools.partial(model.step, x, full, [model.new_cache(rows, length)])
            for name, model in models.items()
        }
        report(f"Transformer-XL, {rows} envs, length {length}", works, rows, flops, device)


def encoders(precisions: list[str], rows: int, device: torch.device) -> None:
    network, inputs = timm.create_model("resnet50_clip"), Preprocessing(224, [0.5] * 3, [0.25] * 3, crop=True)
    settle_batch_norms(network, torch.nn.Module.__call__, inputs)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 224, 224))
    title = "CLIP RN50" if (is_ours := importlib.util.find_spec("open_clip")) else "timm's resnet50_clip"

    def load(precision: str) -> ImageEncoder:
        if is_ours:
            return load_image_encoder(locate("random:clip-rn50"), None, precision, device)
        return ImageEncoder(copy.deepcopy(network), torch.nn.Module.__call__, inputs, precision, device)

    frames = torch.randint(256, (rows, 60, 80, 3), dtype=torch.uint8)
    works = {name: functools.partial(load(name), frames) for name in precisions}
    report(f"{title}, {rows} frames", works, rows, counter.get_total_flops(), device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--envs", type=int, nargs="+", default=[16, 160])
    parser.add_argument("--lengths", type=int, nargs="+", default=[16, 256, 2560])
    options = parser.parse_args()
    chosen = choose_device(options.device)
    print(json.dumps(hardware(chosen)))
    kinds = ["float32", "float16" if chosen.type == "cuda" else "int8"]
    with torch.no_grad():
        language_models(kinds, options.envs, options.lengths, chosen)
        encoders(kinds, 256 if chosen.type == "cuda" else 4, chosen)
