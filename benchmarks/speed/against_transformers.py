"""Is our plain Transformer-XL the same function as that of transformers 4.35, and no slower?

It needs an environment of its own, with torch and transformers==4.35.2:
    python -m benchmarks.speed.against_transformers
"""

import statistics
import time

import torch
import transformers

from benchmarks.speed.plain_transformer import PlainTransformerXL
from helm_rllib.frozen.transformer_xl import WT103, random_weights

ENVS = 16


@torch.no_grad()
def main() -> None:
    weights = dict(random_weights(WT103))
    theirs = transformers.TransfoXLModel(transformers.TransfoXLConfig()).eval()
    assert theirs.load_state_dict(weights, strict=False).missing_keys == ["pos_emb.inv_freq"]
    for length, steps in ((16, 10), (256, 4)):
        theirs.reset_memory_length(length)
        ours, memories, ratios, error = PlainTransformerXL(WT103, weights, ENVS, length), None, [], 0.0
        for x in torch.randn(steps, ENVS, WT103["d_model"]):
            first = time.perf_counter()
            expected, memories = theirs(inputs_embeds=x[:, None], mems=memories, return_dict=False)
            second = time.perf_counter()
            error = max(error, float((ours(x) - expected[:, 0]).abs().max()))
            ratios.append((second - first) / (time.perf_counter() - second))
        print(
            f"length {length}: ours is {statistics.median(ratios):.2f}x as fast as transformers "
            f"{transformers.__version__} ({min(ratios):.2f} to {max(ratios):.2f}); largest difference {error:.1e}"
        )


if __name__ == "__main__":
    main()
