import re

import pytest

from helm_rllib import load_experiment
from helm_rllib.config.loading import experiment_yaml, packaged_experiments
from helm_rllib.config.overrides import parse_assignments
from helm_rllib.config.validation import all_keys
from helm_rllib.errors import UserError
from tests.helpers import ROOT

ENV = "env: {id: MiniGrid-Empty-5x5-v0}\n"
PLAIN = ENV + "# größe\nenv_steps: 2000000\nalgorithm:\n  learning_rate: 0.0003\nmemory:\n  method: helm_v2\n"


@pytest.fixture
def load(tmp_path):
    def run(content, overrides=None):
        path = tmp_path / "experiment.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_experiment(path, overrides)

    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_any_encoding_and_newline(load, encoding, newline):
    assert load(PLAIN.replace("\n", newline).encode(encoding)) == load(PLAIN)


@pytest.mark.parametrize(
    ("plain", "typed"),
    [
        *(
            ("2000000", count)
            for count in ("2M", "2e6", "2.0E+6", "2_000_000", '"2000000"', "'2M'", "2000k", "02000000")
        ),
        *(("0.0003", rate) for rate in ("3e-4", "3E-4", '"3e-4"', ".0003", "3.e-4", "0.0003 \t")),
        *(("helm_v2", name) for name in ("HELMv2", "helm-v2", "'Helm V2'")),
        ("algorithm:", "algorithm:\n  name: PPO"),
        ("algorithm:", "\t\n\t# a comment\nalgorithm:\t # another"),
        ("0.0003", "0.0003\t# a comment" + " " * 250_000 + "x"),
        ("algorithm:", "exploration:\npolicy: {}\nresources:\n  pool:\nalgorithm:"),
        ("  learning_rate: 0.0003", "  <<: {learning_rate: 3e-4}"),
    ],
    ids=lambda value: value[:30],
)
def test_spellings(load, plain, typed):
    assert load(PLAIN.replace(plain, typed)) == load(PLAIN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 3: duplicate key seed (also on line 2)"),
        ("memory: {method: lstm, method: none}", "duplicate key memory.method"),
        ("memory:\n  method: lstm\n  lenght: 3", "line 4: unknown key memory.lenght; did you mean memory.length?"),
        ("resources: {pool: {replica: 1}}", "did you mean resources.pool.replicas?"),
        ("learning_rate: 1e-3", "did you mean algorithm.learning_rate or"),
        ("memory.length: 3", "write memory.length as a section"),
        ("memory: {method: helm_v3}", "did you mean helm_v2?"),
        ("memory: lstm", "write memory: {method: 'lstm'}"),
        ("memory: {length: 3}", "memory.length does not apply to memory.method none"),
        ("memory:\n\tmethod: lstm", "line 3: YAML does not allow a tab"),
        ("algorithm:\n  gamma: 0,99", "comma"),
        ("algorithm: {gamma: 0,99}", "0,99 has a comma"),
        ("env_steps: 400,000", "comma"),
        ("env_steps: 400.000", "ambiguous"),
        ("env_steps: 1.5", "whole number"),
        ("env_steps: 2m", "must be a number"),
        ("env_steps: 1:30", "must be a number"),
        ("env_steps: true", "must be a number"),
        ("env_steps: 0", "at least 1"),
        ("env_steps: 1e999", "finite"),
        ("seed:", "seed is empty"),
        ("algorithm: {gamma: 1.5}", "algorithm.gamma is 1.5, but it must be at most 1"),
        ("algorithm: {learning_rate: .nan}", "must be finite"),
        ("algorithm: {rollout_length: 1, minibatches: 17}", "does not split"),
        ("resources: {pool: {gpus: 1.5}}", "share of one GPU"),
        ("resources: {pool: {node_resources: {GPU: 1}}}", "for custom resources"),
        ("resources: 3", "must be a section"),
        ("memory:\n\xa0\xa0method: lstm", "no-break space"),
        ("seed:\xa01\nenv_steps: 5", "line 2: there is a no-break space"),
        ("seed: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("seed: 1\n---\nseed: 2", "single document"),
        ("# " + "x" * 300_000, "limit of 256 KiB"),
        ("a: " + "[" * 5000, "limit of 20 levels"),
        ("seed: " + "1" * 20_000, "limit of 1000 digits"),
        ("seed: " + "1" * 200_000 + "x", "must be a number"),
        ("a: &a " + "x" * 100_000 + "\nb: [" + "*a, " * 5000 + "]", "4,000,000 characters"),
        ("seed: !!int [1]", "expected a scalar"),
        ("seed: !!bool x", "does not fit its !!tag"),
        ("seed: !!timestamp x", "does not fit its !!tag"),
        ("a: &a [*a]", "contains itself"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(30)), "limit of 20 levels"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)), "limit of 20000"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_their_cause(load, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(ENV + text)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "holds no"), ("- 1", "holds no"), ("seed: 1", "env.id is missing"), (b"\x89PNG\0\1", "not YAML text")],
)
def test_files_that_are_no_experiment(load, content, message):
    with pytest.raises(UserError, match=message):
        load(content)


def test_a_wrong_name_suggests_a_packaged_one():
    with pytest.raises(UserError, match=r"did you mean quickstart\?"):
        load_experiment("quikstart")


def test_a_new_method_starts_from_its_defaults_but_keeps_models_and_length():
    assert load_experiment("quickstart", {"memory.method": "none"}).memory.model_dump() == {"method": "none"}
    assert load_experiment("memory-s11", {"memory": {"method": "LSTM"}}).memory.length == 16
    assert load_experiment("memory-s11", {"exploration.method": "LSE-NGU"}) == load_experiment("memory-s11")


def test_tuning_stays_if_the_file_names_no_method(load):
    assert load(ENV + "memory: {hidden_size: 512}", {"memory.method": "lstm"}).memory.hidden_size == 512


def test_an_override_that_the_method_lacks_is_an_error():
    with pytest.raises(UserError, match=r"override: memory\.length does not apply"):
        load_experiment("quickstart", {"memory.method": "none", "memory.length": 4})


def test_an_override_changes_one_use_of_an_alias(load):
    text = "env: {id: X-v0, kwargs: {a: &shared {size: 1}, b: *shared}}"
    assert load(text, {"env.kwargs.a.size": 2}).env.kwargs == {"a": {"size": 2}, "b": {"size": 1}}


@pytest.mark.parametrize("assignments", [["seed"], ["=1"], ["seed="], ["seed=1", "seed=2"], ["seed=[1"]])
def test_malformed_assignments(assignments):
    with pytest.raises(UserError, match="--set"):
        parse_assignments(assignments)


@pytest.mark.parametrize("name", packaged_experiments())
def test_resolved_yaml_reads_back_the_same(load, name):
    texts = {
        "a": "3e-4",
        "b": "010",
        "c": "no",
        "d": 1e-7,
        "e": "2026-01-01",
        "f": "é\n: #",
        "g": [1, 2],
        "h": "a\xa0b",
    }
    experiment = load_experiment(name, {"env.kwargs": texts})
    assert load(experiment_yaml(experiment)) == experiment
    assert experiment.env.kwargs == texts


def test_a_model_folder_beside_the_file_becomes_absolute(load, tmp_path):
    (tmp_path / "lm").mkdir()
    memory = load(ENV + "memory: {method: helm_v2, language_model: 'random:lm'}").memory
    assert memory.language_model == f"random:{tmp_path.resolve()}/lm"


def test_the_manual_names_every_key():
    manual = (ROOT / "docs/keys.md").read_text()
    assert [key for key in all_keys() if f"`{key}`" not in manual] == []


def test_quickstart_is_the_stock_task():
    experiment = load_experiment("quickstart")
    assert experiment.env.model_dump(exclude_defaults=True) == {"id": "MiniGrid-MemoryS11-v0"}
    assert experiment.env_steps + 2 * experiment.batch_size <= 250_000
    assert (experiment.memory.method, experiment.exploration.method) == ("helm_v2", "novelty")
    assert experiment.memory.image_encoder.startswith("clip-")


@pytest.mark.parametrize(
    "overrides",
    [
        {"exploration.neighbours": 5},
        {"exploration": {"lifelong_factor": True, "encoder": "small_cnn"}},
        {"memory.image_size": 112},
        {"exploration.method": "lse_ngu", "exploration.image_size": 98},
    ],
)
def test_overrides_that_only_the_former_quickstart_takes_give_it_with_a_warning(overrides, caplog):
    assert load_experiment("quickstart", overrides) == load_experiment("memory-s11", overrides)
    assert caplog.text.count("this is memory-s11") == 1


@pytest.mark.parametrize(
    "overrides",
    [
        {"exploration.bonus_scale": 1e-3, "exploration.decay_steps": "200k", "exploration.stride": 2},
        {"exploration.method": "lse_ngu", "exploration.neighbours": 5},
        {"memory.image_encoder": "facebook/dinov2-small", "memory.image_size": 112},
        {"memory.image_size": 224},
    ],
)
def test_other_overrides_keep_the_present_quickstart(overrides, caplog):
    assert load_experiment("quickstart", overrides).policy.encoder == "patch_cnn"
    assert "memory-s11" not in caplog.text


def test_another_algorithm_starts_from_its_own_defaults_even_if_the_file_names_none():
    assert load_experiment("doorkey", {"algorithm.name": "impala"}).algorithm.rollout_length == 128


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"algorithm.name": "r2d2", "algorithm.overlap": 100}, "must be below algorithm.sequence_length"),
        ({"algorithm.name": "r2d2", "algorithm.replay_steps": 100}, "raise algorithm.replay_steps to 10880"),
        ({"algorithm.name": "r2d2", "env_steps": 100}, "lower algorithm.learning_starts"),
        ({"algorithm.name": "r2d2", "algorithm.batch_size": 5, "resources.learners": 2}, "among the 2 learners"),
        ({"resources.learners": 3}, "a multiple of resources.learners"),
        ({"exploration.method": "s_ld"}, "exploration.source_run is missing"),
    ],
)
def test_settings_that_do_not_fit_together(overrides, message):
    with pytest.raises(UserError, match=message):
        load_experiment("doorkey", overrides)


def test_a_dict_is_an_experiment(load):
    assert load_experiment({"env": {"id": "MiniGrid-Empty-5x5-v0"}}, {"seed": 3}) == load(ENV + "seed: 3")


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("wrappers: [FrameStack]", "named by its module and class"),
        ("wrappers: [{id: 'a:B', kwarg: {}}]", "did you mean env.wrappers.0.kwargs?"),
        ("inputs: []", "at least one entry"),
        ("metrics: [[1]]", "must be text"),
        ("kwargs: {day: !!timestamp 2026-01-01}", "may hold only numbers"),
    ],
)
def test_mistakes_in_the_env_section(load, section, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(f"env: {{id: X-v0, {section}}}")
