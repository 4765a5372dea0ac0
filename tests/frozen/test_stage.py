"""Several clients in one recorded step. Without a GPU, a recording is stood in for by a call on fixed tensors."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helm_rllib.frozen import language
from helm_rllib.frozen.stage import Stage, padded
from helm_rllib.serving.protocol import VECTOR, Models, ModelSpec, Request, Session
from helm_rllib.serving.server import FrozenServer
from tests.frozen.test_language_models import CPU, inputs, load

ROWS, LENGTHS = [3, 1, 2, 5, 2], [4, 4, 6, 4, 6]


@pytest.fixture
def record(monkeypatch):
    """Turns graphs on, and gives the list of the rows of each one that is recorded."""
    recorded = []

    class Recorded:
        def __init__(self, step, x, steps):
            self.step, self.x, self.steps = step, x.clone(), steps.clone()
            recorded.append(len(x))
            step(self.x, self.steps)

        def __call__(self, x, steps):
            assert x.shape == self.x.shape
            return self.step(self.x.copy_(x), self.steps.copy_(steps))

    def turn_on():
        monkeypatch.setattr(language, "RecordedStep", Recorded)
        monkeypatch.setattr(language.LanguageModel, "replays_graphs", True)
        return recorded

    return turn_on


def play(model, seed=0):
    """Clients come in any order and number, with episodes that end at random or outlast GPT-2's 24 positions."""
    generator = np.random.default_rng(seed)
    caches = [model.new_cache(rows, length) for rows, length in zip(ROWS, LENGTHS, strict=True)]
    steps = [torch.full((rows,), -1) for rows in ROWS]
    outputs = []
    for x in inputs(model, 60, sum(ROWS)).to(model.device):
        present = generator.permutation(len(ROWS))[: generator.integers(1, len(ROWS) + 1)]
        for client in present:
            steps[client] = torch.where(torch.tensor(generator.random(ROWS[client]) < 0.04), 0, steps[client] + 1)
        outputs += model.step(*([each[client] for client in present] for each in (x.split(ROWS), steps, caches)))
    assert max(each.max() for each in steps) > 24
    return torch.cat(outputs).cpu()


@pytest.mark.parametrize("kind", ["gpt2", "trxl"])
@pytest.mark.parametrize(("stage_rows", "largest"), [(0, 5), (9, 8), (100, 16)])
def test_a_few_graphs_give_what_plain_steps_do(models, record, kind, stage_rows, largest):
    model = load(getattr(models, kind))
    expected = play(model)
    model.stage = Stage(size := model.cache_bytes(stage_rows, 4))
    model.stage._memory = [torch.full((size,), 255, dtype=torch.uint8)]  # not a number, in every float type
    recorded = record()
    assert_close(play(model), expected, atol=1e-4, rtol=1e-4)
    assert max(recorded) == largest
    assert len(recorded) <= len(ROWS) + 4  # one for each client alone; 4, 8 and 16 rows of length 4, and 4 of length 6


def test_a_servers_language_models_share_one_stage(models):
    store = FrozenServer(CPU, 10**9, 10**6).store
    both = [
        store.language_model(ModelSpec(name, None, "float32", use="language")) for name in (models.gpt2, models.trxl)
    ]
    first, second = (model.stage.join([model.new_cache(1, 4)] * 2) for model in both)
    assert first is not second
    assert first.keys.data_ptr() == second.keys.data_ptr()


def test_batches_are_padded_to_a_power_of_two():
    assert [padded(rows) for rows in (1, 2, 3, 16, 17, 1024)] == [1, 2, 4, 16, 32, 1024]


@pytest.mark.parametrize(("stage_rows", "batches"), [(0, 4), (32, 2), (64, 1)])
def test_the_server_counts_the_batches_that_it_really_computed(models, record, stage_rows, batches):
    spec = ModelSpec(str(models.trxl), None, "float32", use="language")
    server = FrozenServer(CPU, 10**9, 10**6)
    model = server.store.language_model(spec)
    model.stage = Stage(model.cache_bytes(stage_rows, 4))
    for name in "abcd":
        server.open(Session(name, Models(VECTOR, spec, length=4), 16), [])
    record()
    frames = {b"key": np.ones(model.width, np.float32)}
    replies = server.step_all([Request(name, np.zeros(16, int), [b"key"] * 16, [], frames) for name in "abcd"])
    assert [reply.history.shape for reply in replies] == [(16, model.width)] * 4
    assert (server.counters()["batches"], server.counters()["rows"]) == (batches, 64)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", ["gpt2", "trxl"])
def test_cuda_graphs_of_several_clients_match_the_cpu(models, kind):
    model = load(getattr(models, kind), device=torch.device("cuda"))
    model.stage = Stage(10**7)
    assert_close(play(model), play(load(getattr(models, kind))), atol=1e-3, rtol=1e-3)
