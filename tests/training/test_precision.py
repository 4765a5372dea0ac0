"""`auto` as the precision of frozen models."""

import pytest
import torch

import helm_rllib
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.analysis.report.findings import findings_of
from helm_rllib.analysis.report.runs import find_runs
from helm_rllib.frozen import devices
from helm_rllib.serving import server
from tests.helpers import record_of, results_of, tiny

AUTO = {"precision__encoder": "auto", "precision__language_model": "auto"}


@pytest.mark.parametrize(
    ("device", "has_int8", "has_bfloat16", "encoder", "language_model"),
    [
        ("cpu", True, True, "bfloat16", "int8"),
        ("cpu", True, False, "float32", "int8"),
        ("cpu", False, False, "float32", "float32"),
        ("cuda", False, True, "float16", "bfloat16"),
        ("cuda", False, False, "float16", "float32"),
    ],
)
def test_the_choice(monkeypatch, device, has_int8, has_bfloat16, encoder, language_model):
    monkeypatch.setattr(devices, "has_int8_kernel", lambda _: has_int8)
    monkeypatch.setattr(devices, "has_native_bfloat16", lambda _: has_bfloat16)
    assert [devices.native_precision(torch.device(device), each) for each in (False, True)] == [encoder, language_model]


def precisions_of(run):
    return {model["precision"] for model in record_of(run)["models"].values()}


def test_a_run_keeps_its_choice_on_another_machine(models, local_ray, tmp_path, monkeypatch, capfd, cli):
    monkeypatch.setattr(server, "native_precision", lambda *_: "bfloat16")
    run = helm_rllib.train(tiny(models, "helm_v2", "lse_ngu", **AUTO), tmp_path / "runs/auto")
    named = helm_rllib.train(tiny(models, "helm_v2", "lse_ngu", **dict.fromkeys(AUTO, "bfloat16")), tmp_path / "named")
    assert (precisions_of(run), results_of(run)) == ({"bfloat16"}, results_of(named))

    monkeypatch.setattr(server, "native_precision", lambda *_: "float32")
    other = helm_rllib.train(tiny(models, "helm_v2", "lse_ngu", seed=1, **AUTO), tmp_path / "runs/other")
    assert precisions_of(other) == {"float32"}
    assert any("several precisions" in note for note in findings_of(find_runs([run, other]), None, 0.9).tables[0].notes)
    assert {model.precision for _, model in TrainedRun(run).spec.models} == {"bfloat16"}
    assert cli("inspect", run, "--out", tmp_path / "page.html").code == 0
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("env_steps: 256", "env_steps: 300"))
    helm_rllib.resume(run)
    assert capfd.readouterr().out.count("(bfloat16, cpu)") == 3
