import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helm_rllib.agent.policy import Policy, PolicySpec
from helm_rllib.config.memory import GruSettings, LstmSettings
from helm_rllib.envs.goals import goal_codes
from helm_rllib.envs.task import Task
from helm_rllib.memory.core import Core
from helm_rllib.memory.gru import Gru
from helm_rllib.memory.lstm import Lstm

GOALS = np.stack([goal_codes(goal) for goal in ("go left", "left go", "pick up the red key")])


@pytest.fixture
def policy():
    torch.manual_seed(0)
    return Policy(PolicySpec(Task(20, 24, 3, reads_goal=True).spec, core=LstmSettings(hidden_size=4), history_width=5))


@pytest.fixture
def inputs():
    generator = np.random.default_rng(0)
    return {
        "image": generator.integers(0, 256, (4, 20, 24, 3), dtype=np.uint8)[generator.integers(4, size=12)],
        "goal": GOALS[generator.integers(3, size=12)],
        "history": generator.normal(size=(12, 5)).astype(np.float32),
        "state": generator.normal(size=(12, 8)).astype(np.float32),
    }


def as_rows(arrays):
    return {name: torch.from_numpy(array).unflatten(0, (2, 6)) for name, array in arrays.items()}


def test_distinct_inputs_alone_give_the_same_outputs_and_gradient(policy, inputs):
    def run(arrays):
        logits, values, _ = policy(as_rows(arrays))
        return logits, values, torch.autograd.grad(logits.sin().sum() + values.square().sum(), policy.parameters())

    assert_close(run(inputs | policy.spec.input_ids(inputs)), run(inputs), atol=1e-4, rtol=1e-4)


def test_the_first_values_are_small_beside_a_reward_of_one(policy, inputs):
    assert policy(as_rows(inputs))[1].abs().max() < 0.03


def test_a_sequence_matches_single_steps_and_restarts_from_the_stored_state(policy, inputs):
    rows = as_rows(inputs | {"restart": np.arange(12) == 3})
    _, values, _ = policy(rows)
    state = rows["state"][:, 0]
    for t in range(6):
        state = torch.stack([rows["state"][0, 3], state[1]]) if t == 3 else state
        _, value, state = policy.step({name: rows[name][:, t] for name in inputs} | {"state": state})
        assert_close(value, values[:, t], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", [Lstm, Gru])
def test_the_fast_unroll_is_torchs_cell(kind):
    torch.manual_seed(0)
    core = kind(kind.Settings(hidden_size=4), 7)
    rows = torch.randn(2, 6, 7), torch.randn(2, 6, core.state_size), torch.rand(2, 6) < 0.3, 4
    ours, expected = core.unroll(*rows), Core.unroll(core, *rows)
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(each[0].sum(), list(core.parameters())) for each in (ours, expected)))


def test_the_lstms_gradient_reaches_back_no_further_than_asked(inputs):
    policy = Policy(PolicySpec(Task(20, 24, 3, reads_goal=False).spec, core=LstmSettings(hidden_size=4, length=4)))
    rows = as_rows({"image": inputs["image"] / np.float32(255), "state": inputs["state"]})
    values = policy(rows | {"image": rows["image"].requires_grad_()})[1]
    reached = [
        torch.autograd.grad(values[0, t], rows["image"], retain_graph=True)[0][0].flatten(1).any(1) for t in (3, 5)
    ]
    assert [each.nonzero().flatten().tolist() for each in reached] == [[0, 1, 2, 3], [4, 5]]


def test_the_gradients_reach_counts_from_each_restart():
    core, x = Gru(GruSettings(hidden_size=4), 3), torch.randn(1, 9, 3, requires_grad=True)
    outputs = core.unroll(x, torch.zeros(1, 9, 4), torch.arange(9)[None] == 3, 4)[0]
    reached = [torch.autograd.grad(outputs[0, t].sum(), x, retain_graph=True)[0][0].any(1) for t in (2, 6, 8)]
    assert [each.nonzero().flatten().tolist() for each in reached] == [[0, 1, 2], [3, 4, 5, 6], [7, 8]]


def test_goals_differ_by_word_order_and_not_by_their_neighbours(policy):
    together = policy.goal(torch.from_numpy(GOALS))
    assert not torch.allclose(together[0], together[1])
    assert_close(policy.goal(torch.from_numpy(GOALS[:1]))[0], together[0])


@pytest.mark.parametrize("encoder", ["small_cnn", "patch_cnn", "helm_cnn", "resnet"])
@pytest.mark.parametrize("sides", [(4, 4), (7, 300), (84, 84), (30, 640)])
def test_any_image_size_works(sides, encoder):
    policy = Policy(PolicySpec(Task(*sides, 3, reads_goal=False).spec, encoder))
    assert policy.step({"image": torch.zeros(2, *sides, 3, dtype=torch.uint8)})[0].shape == (2, 3)


@pytest.mark.parametrize("sides", [(20, 20), (56, 56), (60, 80), (84, 84)])
def test_patch_cnn_leaves_out_no_pixel(sides):
    torch.manual_seed(0)
    frames = torch.rand(8, *sides, 3, requires_grad=True)
    Policy(PolicySpec(Task(*sides, 3, reads_goal=False).spec, "patch_cnn")).image(frames).sum().backward()
    assert frames.grad.abs().sum(dim=(0, 3)).all()
