import numpy as np
import pytest
import torch

import helm_rllib
from helm_rllib.envs.outcomes import Outcome
from helm_rllib.exploration.ledger import Ledger, Stretch
from helm_rllib.exploration.pipeline import Learners, Scores
from helm_rllib.exploration.weighting import BARRIER, ActionBalance, AutoWeighting
from helm_rllib.networks.actions import Distributions
from helm_rllib.specs import ActionSpec

TWO = ActionSpec("discrete", (), (2,))


def episode(env, rewards, evidence="goal", age=0):
    outcome = evidence and Outcome(sum(rewards), age + len(rewards), rewards[-1] > 0, evidence, True, {})
    return Stretch(env, age, np.array(rewards, float), outcome)


class Weigher:
    def __init__(self, kind=AutoWeighting, **settings):
        experiment = helm_rllib.load_experiment("explore", {"algorithm.gamma": 0.9, "env_steps": 1000, **settings})
        self.weighting, self.ledger = kind(experiment, TWO), Ledger(0.9)

    def __call__(self, *stretches, bonus=1.0, env_steps=0):
        steps = sum(len(stretch.rewards) for stretch in stretches)
        scores = Scores(np.full(steps, bonus), np.ones(steps, bool), None)
        return self.weighting(scores, np.zeros(steps, int), stretches, self.ledger, Learners(), env_steps)


def balanced(spec, bonus, actions):
    bonus = torch.tensor(bonus, dtype=torch.float64)
    return ActionBalance(spec)(
        bonus, torch.ones(len(bonus), dtype=torch.bool), torch.tensor(actions), Learners()
    ).tolist()


def test_an_action_that_rarely_pays_pays_much_up_to_a_limit():
    assert balanced(TWO, [2, 2, 0, 0, 0, 2], [0, 0, 1, 1, 1, 1]) == pytest.approx([1, 1, 0, 0, 0, 4])
    assert balanced(TWO, [2 - 1e-3, 1e-3], [0, 1]) == pytest.approx([1, 1e-3 / 0.03])
    assert balanced(TWO, [0, 0], [0, 1]) == [0, 0]


def test_parts_of_an_action_share_the_divisor_and_a_box_has_one():
    parts = ActionSpec("multi_discrete", (2,), (2, 3))
    assert balanced(parts, [1, 7], [[0, 2], [1, 2]]) == pytest.approx([1 / 2, 7 / 28**0.5])
    assert balanced(ActionSpec("box", (1,), ()), [1, -3], [[0.5], [-0.5]]) == pytest.approx([0.5, -1.5])


def test_each_env_counts_once_with_its_last_episode_or_a_richer_present_one():
    ledger = Ledger(0.5)
    stretches = [episode("a", [0]), episode("a", [0, 0]), episode("a", [0], None), episode("b", [0])]
    ledger.add([*stretches, episode("b", [4, 4], None), episode("b", [-1], None, age=2)], np.ones(8))
    assert (ledger.bonuses(), ledger.largest_return, ledger.largest_discounted) == ([2, 3], 8, 6)


def test_an_episodes_bonus_is_a_success_times_the_failures_by_hand():
    weighted = Weigher()(episode("a", [0, 0, 0, 8]), episode("b", [0] * 6), bonus=3.0)
    fade = 1 - 0.2 * 0.5
    assert weighted.bonus == pytest.approx(np.full(10, 0.1))  # so a value is 1
    assert (weighted.unit, weighted.episode_bonus, weighted.barrier) == pytest.approx((8, 8 * fade, BARRIER * fade))
    assert weighted.unit * weighted.weight * weighted.bonus.sum() / 2 == pytest.approx(8 * fade)


def test_failing_again_does_not_bring_the_bonus_back():
    weigh = Weigher()
    won = [weigh(episode("a", [1])).episode_bonus for _ in range(20)]
    assert won == pytest.approx([0.8 ** (n + 1) for n in range(20)])
    assert weigh(episode("a", [0])).episode_bonus == won[-1]


@pytest.mark.parametrize(
    ("rewards", "evidence", "settings", "worth"),
    [
        ([0, 0], "none", {}, [1, 1, 1]),
        ([1, 1], "paid early", {}, [2, 1, 0]),
        ([-1, -1], "none", {}, [2, 1, 0]),
        ([1, 1], "paid early", {"exploration.decay_steps": 1000}, [2, 1.5, 0.8]),
        ([0, 7], "goal", {"exploration.only_bonus": True}, [1, 1, 1]),
    ],
)
def test_without_success_it_fades_with_the_budget_once_the_task_pays(rewards, evidence, settings, worth):
    weigh = Weigher(**settings)
    paid = [weigh(episode("a", rewards, evidence), env_steps=steps).episode_bonus for steps in (0, 250, 600)]
    assert paid == pytest.approx(worth, abs=0.01)


def test_a_resumed_run_keeps_its_weight_until_new_episodes_end():
    first, resumed = Weigher(), Weigher()
    before = first(episode("a", [0] * 99 + [5]), episode("b", [0] * 100))
    resumed.weighting.load_state_dict(first.weighting.state_dict())
    after = resumed(episode("a", [0], None), episode("b", [0], None))
    assert (after.weight, after.unit) == pytest.approx((before.weight, before.unit))


def test_the_barrier_is_the_mean_log_probability_of_all_actions():
    logits = torch.tensor([0.5, 0.5, 0.2, 0.2, 0.6]).log()
    choices = Distributions(ActionSpec("multi_discrete", (2,), (2, 3))).from_logits(logits)
    every = torch.cartesian_prod(torch.arange(2), torch.arange(3))
    assert float(choices.uniform_logp()) == pytest.approx(np.mean([float(choices.logp(each)) for each in every]))
    normal = Distributions(ActionSpec("box", (1,), ())).from_logits(torch.tensor([0.3, -1.0]))
    assert float(normal.uniform_logp()) == pytest.approx(
        float(normal.logp(torch.linspace(-1, 1, 9999)[:, None]).mean()), 1e-3
    )


@pytest.mark.parametrize(
    ("section", "weighting"),
    [
        ({"method": "lse_ngu"}, "fixed"),
        ({"method": "e3b"}, "auto"),
        ({"method": "e3b", "bonus_scale": 0.1}, "fixed"),
        ({"method": "novelty", "bonus_scale": 0.1, "weighting": "AUTO"}, "auto"),
    ],
)
def test_which_weighting_is_the_default(section, weighting):
    assert helm_rllib.load_experiment({"env": {"id": "a"}, "exploration": section}).exploration.weighting == weighting
