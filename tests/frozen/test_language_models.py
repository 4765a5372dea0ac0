import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from helm_rllib.frozen.attention import Window
from helm_rllib.frozen.loading import load_language_model, load_token_table
from helm_rllib.frozen.sources import locate
from tests.helpers import VECTORS

CPU = torch.device("cpu")


def load(name, precision="float32", device=CPU):
    return load_language_model(locate(str(name), use="language"), precision, device)


def step_by_step(model, x, length, first=None):
    """x [T, B, D] -> [T, B, D]; `first` [T, B] marks the steps that begin an episode."""
    cache, steps, outputs = model.new_cache(x.shape[1], length), torch.full((x.shape[1],), -1), []
    for t, x_t in enumerate(x):
        steps = steps + 1 if first is None else torch.where(first[t], 0, steps + 1)
        outputs += model.step([x_t.to(model.device)], [steps], [cache])
    return torch.stack(outputs).cpu()


@torch.no_grad()
def full_attention(name, x, length):
    """transformers' own forward pass on the start token and x, under a banded mask that always shows the former."""
    model = transformers.AutoModel.from_pretrained(
        locate(str(name), use="language").folder, attn_implementation="eager", dtype=torch.float32
    )
    start = model.get_input_embeddings()(torch.tensor(model.config.bos_token_id)).expand(1, x.shape[1], -1)
    place = torch.arange(len(x) + 1)
    age = place[:, None] - place
    mask = torch.where((age >= 0) & ((age < length) | (place == 0)), 0.0, -torch.inf).expand(x.shape[1], 1, -1, -1)
    hidden = model(inputs_embeds=torch.cat([start, x]).transpose(0, 1), attention_mask=mask).last_hidden_state
    return hidden.transpose(0, 1)[1:]


def inputs(model, steps, rows):
    noise = torch.randn(steps, rows, model.width, generator=torch.Generator().manual_seed(0))
    return noise * model.token_std + model.token_mean


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("length", [1, 4, 12])
def test_cached_steps_match_full_attention(models, kind, length):
    model = load(name := getattr(models, kind))
    x = inputs(model, 23, 3)
    assert_close(step_by_step(model, x, length), full_attention(name, x, length), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_the_cache_is_rebuilt_from_the_last_inputs_when_positions_run_out(models, kind):
    model, length = load(name := getattr(models, kind)), 4  # 24 positions: rebuilt at step 23, and then every 20 steps
    x = inputs(model, 63, 2)
    outputs = step_by_step(model, x, length)
    for rebuilt in (23, 43):
        expected = full_attention(name, x[rebuilt - length + 1 : rebuilt + 20], length)[length - 1 :]
        assert_close(outputs[rebuilt : rebuilt + 20], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.hub
def test_distilgpt2_matches_transformers_and_int8_stays_close():
    name = "distilbert/distilgpt2"
    model = load(name)
    x = inputs(model, 20, 4)
    exact = step_by_step(model, x, 16)
    assert_close(exact, full_attention(name, x, 16), atol=2e-3, rtol=1e-3)
    assert (step_by_step(load(name, "int8"), x, 16) - exact).norm() < 0.08 * exact.norm()


@pytest.mark.hub
def test_a_real_llama_matches_transformers():
    model = load(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    x = inputs(model, 7, 2)
    assert_close(step_by_step(model, x, 4), full_attention(name, x, 4), atol=2e-3, rtol=1e-3)


def small_model(kind, folder, **changes):
    sizes = {"vocab_size": 40, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.2, **sizes, **changes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder, max_shard_size="20KB")
    return folder


@pytest.mark.parametrize("kind", ["mistral", "qwen2", "qwen3", "gemma", "gemma2", "phi3", "olmo2", "gpt_neox"])
def test_other_families_match_their_own_forward_pass_from_sharded_files(tmp_path, kind):
    heads = {} if kind == "gpt_neox" else {"num_key_value_heads": 2, "head_dim": 8}
    cap = {"attn_logit_softcapping": 0.5} if kind == "gemma2" else {}
    model = load(small_model(kind, tmp_path, **heads, **cap))
    x = inputs(model, 9, 2)
    assert_close(step_by_step(model, x, 4), full_attention(tmp_path, x, 4), atol=1e-4, rtol=1e-4)
    assert (tmp_path / "model.safetensors.index.json").exists()


@pytest.mark.parametrize(("kind", "cause"), [("bloom", "attention"), ("mamba", "attention"), ("bert", "neither")])
def test_a_model_that_cannot_step_on_our_cache_is_refused(tmp_path, kind, cause):
    with pytest.raises(ValueError, match=f"cannot load.*{cause}"):
        load(small_model(kind, tmp_path))


def test_a_model_whose_cached_steps_would_differ_is_refused(models, monkeypatch):
    monkeypatch.setattr("helm_rllib.frozen.decoder.Window", lambda cache, t, filled: Window(cache, t, filled * 0 + 1))
    with pytest.raises(ValueError, match="gives other outputs"):
        load(models.llama)


def test_transformer_xl_loads_with_either_name_of_its_tied_weights(tmp_path):
    folder = shutil.copytree(VECTORS / "trxl", tmp_path / "model")
    weights = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items() if not k.startswith("crit.")}
    for name in [name for name in weights if ".word_emb." in name and not name.endswith("emb_projs.0")]:
        weights[name.replace("transformer.word_emb.emb_", "crit.out_")] = weights.pop(name)
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)  # as it was published
    assert any(name.startswith("crit.out_projs") for name in weights)
    assert torch.equal(load(folder).token_std, load(VECTORS / "trxl").token_std)


@pytest.mark.oracle
@pytest.mark.parametrize(("length", "expected"), [("mem_len", "hidden"), ("mem_len_short", "hidden_short")])
def test_transformer_xl_matches_the_reference(length, expected):
    data = {key: torch.from_numpy(value) for key, value in np.load(VECTORS / "trxl/expected.npz").items()}
    outputs = step_by_step(
        load(VECTORS / "trxl"), data["inputs_embeds"], int(data[length]), data["reset_before"].bool()
    )
    assert_close(outputs, data[expected], atol=1e-5, rtol=0)


@pytest.mark.oracle
def test_transformer_xl_token_embeddings_match_the_reference():
    tokens = load_token_table(locate(str(VECTORS / "trxl")))
    matrix = torch.from_numpy(np.load(VECTORS / "trxl/expected.npz")["embedding_matrix"])
    queries, weights = matrix[:3], matrix[:, :3].T
    assert_close(tokens.rows(torch.arange(len(tokens))), matrix, atol=1e-5, rtol=0)
    assert_close(tokens.scores(queries), queries @ matrix.T, atol=1e-3, rtol=1e-4)
    assert_close(tokens.mix(weights), weights @ matrix, atol=1e-3, rtol=1e-4)
    assert_close((tokens.norms, *tokens.moments()), (matrix.norm(dim=1), matrix.mean(0), matrix.std(0)))


@pytest.mark.parametrize("kind", ["gpt2", "trxl", "llama"])
class TestEveryModel:
    def test_a_reset_forgets_and_leaves_the_other_rows_alone(self, models, kind):
        model = load(getattr(models, kind))
        x, first = inputs(model, 40, 2), torch.zeros(40, 2, dtype=torch.bool)
        first[7, 0] = True
        outputs = step_by_step(model, x, 4, first)
        assert_close(outputs[7:, :1], step_by_step(model, x[7:, :1], 4), atol=1e-4, rtol=1e-4)
        assert_close(outputs[:, 1:], step_by_step(model, x[:, 1:], 4), atol=1e-4, rtol=1e-4)

    def test_repeating_a_step_changes_nothing(self, models, kind):
        model = load(getattr(models, kind))
        x, cache = inputs(model, 30, 2), model.new_cache(2, 4)
        for t, expected in enumerate(step_by_step(model, x, 4)):
            for _ in range(2):
                assert torch.equal(model.step([x[t]], [torch.full((2,), t)], [cache])[0], expected)

    @pytest.mark.parametrize("precision", ["int8", "bfloat16", "float16"])
    def test_lower_precisions_are_close_but_not_ignored(self, models, kind, precision):
        name = getattr(models, kind)
        x = inputs(load(name), 10, 3)
        exact, rough = (step_by_step(load(name, each), x, 4) for each in ("float32", precision))
        assert 0 < (rough - exact).norm() < 0.1 * exact.norm()

    def test_random_weights_repeat_and_leave_the_global_generator_alone(self, models, kind):
        name, state = getattr(models, kind), torch.get_rng_state()
        assert load(f"random:{name}").fingerprint == load(f"random:{name}").fingerprint != load(name).fingerprint
        assert torch.equal(torch.get_rng_state(), state)

    def test_a_torch_file_loads_like_safetensors(self, models, kind, tmp_path):
        folder = shutil.copytree(getattr(models, kind), tmp_path / "model")
        torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
        (folder / "model.safetensors").unlink()
        assert load(folder).fingerprint == pytest.approx(load(getattr(models, kind)).fingerprint)

    def test_a_missing_weight_is_an_error(self, models, kind, tmp_path):
        path = shutil.copytree(getattr(models, kind), tmp_path / "model") / "model.safetensors"
        kept = {k: v.clone() for k, v in load_file(path).items() if "1.mlp" not in k and "1.pos_ff" not in k}
        save_file(kept, path)
        with pytest.raises(ValueError, match=r"its (files|weights) lack"):
            load(path.parent)

    @pytest.mark.gpu
    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
    @pytest.mark.parametrize(("precision", "error"), [("float32", 1e-4), ("float16", 0.02), ("int8", 0.1)])
    def test_cuda_matches_the_cpu(self, models, kind, precision, error):
        model = load(getattr(models, kind))
        x = inputs(model, 30, 3)
        exact = step_by_step(model, x, 4)
        on_gpu = step_by_step(load(getattr(models, kind), precision, torch.device("cuda")), x, 4)
        assert (on_gpu - exact).norm() < error * exact.norm()


@pytest.mark.parametrize("kind", ["gpt2", "trxl", "llama"])
def test_the_first_layers_equal_a_model_that_has_no_others(models, kind, tmp_path):
    folder = shutil.copytree(getattr(models, kind), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers" if kind == "llama" else "n_layer": 1}))
    source = locate(str(getattr(models, kind)), use="language")
    cut = load_language_model(source, "float32", CPU, layers=1)
    x = inputs(cut, 9, 2)
    assert cut.layers == 1 < load(getattr(models, kind)).layers
    assert_close(step_by_step(cut, x, 4), step_by_step(load(folder), x, 4))
    with pytest.raises(ValueError, match=r"memory\.layers is 99, but .* has only"):
        load_language_model(source, "float32", CPU, layers=99)
