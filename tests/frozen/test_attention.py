import itertools

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from helm_rllib.frozen import attention, layers
from helm_rllib.frozen.attention import Cache, Window
from helm_rllib.frozen.devices import cpu_kernels
from tests.frozen.test_language_models import CPU, inputs, load, step_by_step

ROWS, HEADS, WIDTH = 5, 3, 20
needs_kernels = pytest.mark.skipif(not cpu_kernels(CPU), reason="needs numba")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def use_plain_torch(patch):
    """The arithmetic that a GPU runs."""
    patch.setattr(attention, "cpu_kernels", lambda device: None)
    patch.setattr(layers, "has_onednn", lambda device: False)


@needs_kernels
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_compiled_loop_matches_plain_torch(monkeypatch, dtype):
    torch.manual_seed(0)
    for length, kind in itertools.product([1, 2, 3, 4, 7, 33], ["by_age", "start", "cap"]):
        rings = torch.randn(2, 1, HEADS, ROWS, length, WIDTH).to(dtype)
        query = torch.randn(ROWS, HEADS, 1 if kind == "by_age" else 2, WIDTH)
        key, value = torch.randn(2, ROWS, HEADS, WIDTH)
        steps = torch.randint(3 * length, (ROWS,))
        filled = (torch.rand(ROWS) * (steps + 1)).long() + 1
        extras = {"start": torch.randn(HEADS, 2, WIDTH), "cap": 2.0 if kind == "cap" else None}
        extras = {"by_age": torch.randn(HEADS, ROWS, length)} if kind == "by_age" else extras
        results = []
        with monkeypatch.context() as patch:
            for _ in ("compiled", "plain"):
                cache = Cache(*rings.clone(), torch.zeros(ROWS, length, 1))
                attended = Window(cache, steps, filled).attend(0, query, key, value, **extras)
                results.append((attended, cache.keys, cache.values))
                use_plain_torch(patch)
        assert_close(results[0][0], results[1][0], atol=1e-5, rtol=1e-5)
        assert_close(results[0][1:], results[1][1:], atol=0, rtol=0)


@needs_kernels
def test_the_loops_leave_torchs_thread_count_alone():
    before = torch.get_num_threads()
    cpu_kernels(CPU).use_torchs_threads()
    assert torch.get_num_threads() == before


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("kind", ["gpt2", "trxl"])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.nan])
def test_a_value_that_is_not_finite_shows_in_its_own_row_only(models, kind, precision, bad):
    model = load(getattr(models, kind), precision)
    x = inputs(model, 3, 2)
    x[2, 1, 5] = bad
    assert step_by_step(model, x, 4)[2].isfinite().all(dim=1).tolist() == [True, False]


@pytest.mark.parametrize("kind", ["gpt2", "trxl"])
def test_a_step_can_be_recorded_once_and_replayed(models, kind, monkeypatch):
    """What a CUDA graph needs. Tracing fails on any read of a value, and keeps no Python logic."""
    x = inputs(model := load(getattr(models, kind)), 20, 3)
    first = torch.zeros(20, 3, dtype=torch.bool)
    first[7, 1] = True
    expected = step_by_step(model, x, 4, first)
    use_plain_torch(monkeypatch)
    model = load(getattr(models, kind))
    cache, steps = model.new_cache(3, 4), torch.zeros(3, dtype=torch.int64)
    model.advance([x[0]], [steps], [cache])
    recorded = make_fx(lambda x, steps: model.advance([x], [steps], [cache]))(x[0], steps)
    for t in range(20):
        steps = torch.where(first[t], 0, steps + (t > 0))
        assert_close(recorded(x[t], steps), expected[t], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("precision", "size"), [("float32", 4), ("int8", 2), ("float16", 2), ("bfloat16", 2)])
def test_a_lower_precision_halves_the_cache_and_its_size_is_known(models, precision, size):
    cache = (model := load(models.gpt2, precision)).new_cache(3, 5)
    assert cache.keys.element_size() == size
    assert model.cache_bytes(3, 5) == cache.keys.nbytes + cache.values.nbytes + cache.inputs.nbytes


@pytest.mark.gpu
@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["gpt2", "trxl"])
def test_graphs_of_several_caches_match_plain_launches(models, kind, precision):
    model, outputs = load(getattr(models, kind), precision, torch.device("cuda")), []
    x = inputs(model, 50, 5).cuda()  # long enough for GPT-2 to rebuild its cache under the graph
    for model.uses_graphs in (True, False):
        caches = [model.new_cache(2, 4), model.new_cache(3, 6)]
        steps = ([torch.full((2,), t), torch.full((3,), t % 7)] for t in range(len(x)))
        outputs.append([torch.cat(model.step(x[t].split([2, 3]), each, caches)) for t, each in enumerate(steps)])
        assert all((cache.graph is not None) == model.uses_graphs for cache in caches)
    graphed, plain = map(torch.stack, outputs)
    assert (graphed - plain).norm() < (1e-4 if precision == "float32" else 0.02) * plain.norm()
