import numpy as np
import pytest
import torch
from torch import distributions

from helm_rllib.networks.actions import Distributions, choose_action
from helm_rllib.specs import ActionSpec

UNEQUAL, BOX = ActionSpec("multi_discrete", (2,), (2, 3)), ActionSpec("box", (2,), ())
LOGITS = torch.randn(4, 7, 5, generator=torch.Generator().manual_seed(0))


def test_unequal_choices_are_torchs_categoricals():
    ours = Distributions(UNEQUAL).from_logits(LOGITS)
    parts = [distributions.Categorical(logits=part) for part in LOGITS.split([2, 3], dim=-1)]
    actions = ours.sample()
    torch.testing.assert_close(ours.logp(actions), sum(part.log_prob(actions[..., n]) for n, part in enumerate(parts)))
    torch.testing.assert_close(ours.entropy(), sum(part.entropy() for part in parts))


def test_a_box_is_torchs_normal():
    ours = Distributions(BOX).from_logits(LOGITS[..., :4])
    theirs = distributions.Normal(LOGITS[..., :2], LOGITS[..., 2:4].exp())
    actions = ours.sample()
    torch.testing.assert_close(ours.logp(actions), theirs.log_prob(actions).sum(dim=-1))
    torch.testing.assert_close(ours.entropy(), theirs.entropy().sum(dim=-1))


@pytest.mark.parametrize(
    ("spec", "logits", "greedy"), [(UNEQUAL, [0.0, 1, 2, 0, 1], [1, 0]), (BOX, [0.5, -1, -1, 0], [0.5, -1])]
)
def test_evaluation_samples_as_training_does(spec, logits, greedy):
    torch.manual_seed(0)
    logits, generator = torch.tensor(logits), np.random.default_rng(0)
    trained = Distributions(spec).from_logits(logits.expand(4000, -1)).sample().numpy()
    evaluated = np.stack([choose_action(spec, logits, generator, False) for _ in range(4000)])
    for moment in (np.mean, np.std):
        assert moment(evaluated, axis=0) == pytest.approx(moment(trained, axis=0), abs=0.06)
    assert choose_action(spec, logits, generator, True).tolist() == greedy
