"""int8 against float32 for one cached step of distilgpt2: the speed ratio and the error.

python benchmarks/language_model.py
"""

import statistics
import time

import torch

from helm_rllib.frozen.loading import load_language_model
from helm_rllib.frozen.sources import locate

ENVS, LENGTH, STEPS = 64, 16, 48

if __name__ == "__main__":
    source = locate("distilbert/distilgpt2")
    models = [load_language_model(source, precision, torch.device("cpu")) for precision in ("float32", "int8")]
    caches = [model.new_cache(ENVS, LENGTH) for model in models]
    noise = torch.randn(STEPS, ENVS, models[0].width, generator=torch.Generator().manual_seed(0))
    ratios, outputs = [], []
    for step, x in enumerate(noise * models[0].token_std + models[0].token_mean):
        seconds = []
        for model, cache in zip(models, caches, strict=True):  # in turn, so that both meet the same load
            started = time.perf_counter()
            outputs += model.step([x], [torch.full((ENVS,), step)], [cache])
            seconds.append(time.perf_counter() - started)
        ratios.append(seconds[0] / seconds[1])
    exact, rough = torch.cat(outputs[0::2]), torch.cat(outputs[1::2])
    standardised = [(each - each.mean(dim=0)) / each.std(dim=0) for each in (exact, rough)]
    low, median, high = statistics.quantiles(ratios, n=4)
    print(f"int8 is {median:.2f}x as fast (quartiles {low:.2f} and {high:.2f}) on {torch.get_num_threads()} threads")
    print(f"error: {(rough - exact).norm() / exact.norm():.1%} of the output's norm")
    print(f"error after standardising: {(standardised[0] - standardised[1]).square().mean().sqrt():.2f} deviations")
