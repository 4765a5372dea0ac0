"""What a run must not pay for as it starts."""

import subprocess
import sys

import pytest
import torch

from helm_rllib.networks.optimiser import Adam

USE = """
import sys, torch
from helm_rllib.networks.optimiser import Adam
optimiser = Adam([weight := torch.nn.Parameter(torch.ones(2))], fused=True)
weight.sum().backward()
optimiser.step()
optimiser.zero_grad()
optimiser.load_state_dict(optimiser.state_dict())
print("torch._dynamo" in sys.modules)
torch.optim.Adam([weight])
print("torch._dynamo" in sys.modules)
"""


def test_our_optimiser_spares_the_compiler_which_torchs_still_imports():
    assert subprocess.check_output([sys.executable, "-c", USE], text=True).split() == ["False", "True"]


@pytest.mark.parametrize(("theirs", "is_decoupled"), [(torch.optim.Adam, False), (torch.optim.AdamW, True)])
def test_it_takes_the_same_steps_as_torchs(theirs, is_decoupled):
    weights = [torch.nn.Parameter(torch.linspace(-1, 2, 5)) for _ in range(2)]
    settings = {"lr": 0.1, "weight_decay": 0.2, "fused": True}
    optimisers = Adam(weights[:1], decoupled_weight_decay=is_decoupled, **settings), theirs(weights[1:], **settings)
    for weight, optimiser in zip(weights, optimisers, strict=True):
        for _ in range(3):
            optimiser.zero_grad()
            weight.sin().sum().backward()
            optimiser.step()
    assert torch.equal(*weights) and not torch.equal(weights[0], torch.linspace(-1, 2, 5))
