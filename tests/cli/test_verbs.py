import subprocess
import sys
from collections import deque

import pytest
import yaml

import helm_rllib
from helm_rllib.training.logs.progress import status_line
from tests.helpers import free_port, tiny, write_experiment


def test_show_prints_the_resolved_experiment_without_ray_or_torch():
    script = """
import sys
from helm_rllib.cli.app import main
try:
    main(["show", "quickstart", "--set", "env_steps=2M", "--set", "memory.method=LSTM"])
finally:
    print("heavy:", sorted({"ray", "torch", "huggingface_hub"} & set(sys.modules)))
"""
    shown = yaml.safe_load(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert (shown["env_steps"], shown["memory"]["method"], shown["heavy"]) == (2_000_000, "lstm", [])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("memory.lenght=3", "did you mean memory.length?"),
        ("algorithm.gamma=0,9", "comma"),
        ("seed=-1", "at least 0"),
        ("env.id=MiniGrid-MemoryS12-v0", "is not registered"),
        ("env.wrappers=[absent_module:Mine]", "cannot import absent_module"),
        ("memory.language_model=/no/such/folder", "cannot load the model /no/such/folder"),
        ("memory.length=100", "allows at most 12"),
        ("resources.env_runners=9999", "9999 x env runner (1 CPU) = 9999 CPU"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_leaves_no_run(cli, models, local_ray, tmp_path, setting, message):
    file = write_experiment(tmp_path / "e.yaml", tiny(models, "helm_v2"))
    result = cli("train", file, "--set", setting, "--out", tmp_path / "run")
    assert (result.code, result.err.count("error: ")) == (2, 1)
    assert message in result.err
    assert "Traceback" not in result.err
    assert not list(tmp_path.glob("run/*"))


def test_a_dead_cluster_address_is_refused_at_once(monkeypatch):
    from helm_rllib.launch import cluster

    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{free_port()}")
    monkeypatch.setattr(cluster.ray, "is_initialized", lambda: False)
    with pytest.raises(ValueError, match="cannot reach Ray"), cluster.ray_session():
        pass


def test_nothing_that_exists_is_overwritten(cli, run_copy):
    before = {path: path.read_bytes() for path in run_copy.rglob("*") if path.is_file()}
    for out, message in (
        (run_copy, "already holds a run"),
        (run_copy / "checkpoints", "not an empty folder"),
        (run_copy / "run.json", "not an empty folder"),
    ):
        result = cli("train", "quickstart", "--out", out)
        assert result.code == 2
        assert message in result.err
    assert {path: path.read_bytes() for path in run_copy.rglob("*") if path.is_file()} == before


def test_train_prints_plain_lines_and_the_next_command(cli, models, local_ray, tmp_path, monkeypatch):
    file = write_experiment(tmp_path / "mine.yaml", tiny(models))
    monkeypatch.chdir(tmp_path)
    result = cli("train", file)
    [run] = tmp_path.glob("runs/mine-*")
    assert (result.code, result.err) == (0, "")
    assert "/256 steps" in result.out
    assert "\x1b" not in result.out
    assert result.out.endswith(f"helm-rllib evaluate runs/{run.name}\n")


def test_the_status_line():
    rows = deque({"env_steps": 1000 * n, "seconds": 2.0 * n, "success_rate": 0.5, "task_return": None} for n in (1, 2))
    assert status_line(rows, 32_000) == "2,000/32,000 steps  success 50%  return -  500 steps/s  0:01:00 left"
    rows.popleft()
    assert status_line(rows, 32_000) == "2,000/32,000 steps  success 50%  return -"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--episodes", "0"], "--episodes"), (["--video", "a.txt"], ".mp4 or .gif"), (["--device", "gpu"], "cpu")],
)
def test_evaluate_refuses_bad_options(cli, trained, arguments, message):
    result = cli("evaluate", trained, *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize("verb", ["evaluate", "resume"])
def test_a_folder_that_is_no_run(cli, tmp_path, verb):
    result = cli(verb, tmp_path)
    assert result.code == 2
    assert "not a run folder" in result.err
    assert not list(tmp_path.iterdir())


def test_list(cli):
    assert all(word in cli("list").out for word in ("quickstart", "helm_v2", "lse_ngu", "clip-rn50"))
    assert "MiniGrid-MemoryS11-v0" in cli("list", "--envs").out.split()


def test_doctor_reports_each_check_and_fails_with_a_fix(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    result = cli("doctor")
    assert result.code == 1
    assert "ok    MiniGrid  renders 56x56 frames" in result.out
    assert "install imageio-ffmpeg" in result.out


def test_the_public_names():
    assert all(callable(getattr(helm_rllib, name)) for name in helm_rllib.__all__)
    assert not hasattr(helm_rllib, "Trainer")
