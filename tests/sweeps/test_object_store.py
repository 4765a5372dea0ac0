"""`--out s3://...`, against MinIO on loopback."""

import os
import shutil
import subprocess

import pytest
from pyarrow import fs

import helm_rllib
from helm_rllib.errors import UserError
from helm_rllib.sweeps import store as stores
from tests.helpers import free_port, is_listening, record_of, rows_of, tiny, wait_until
from tests.sweeps.files import trial_folders, write_sweep

pytestmark = pytest.mark.skipif(not shutil.which("minio") and "CI" not in os.environ, reason="needs the minio server")


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    quiet = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
    login = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "not-a-secret"}
    (folder / "data/results").mkdir(parents=True)
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with subprocess.Popen(command, env=os.environ | quiet | login) as server:
        try:
            wait_until(lambda: is_listening(port), server)
            query = f"endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
            yield lambda name: f"s3://tester:not-a-secret@{name}?{query}"
        finally:
            server.kill()


def download(uri, folder):
    remote, root = fs.FileSystem.from_uri(uri)
    for info in remote.get_file_info(fs.FileSelector(root, recursive=True)):
        if info.is_file:
            path = folder / info.path.removeprefix(f"{root}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(remote.open_input_file(info.path).read())
    return folder


def test_a_sweep_mirrors_whole_runs_and_resumes_from_them(models, local_ray, uri, tmp_path, cli, monkeypatch):
    base = tiny(
        models, env_steps=800, checkpoints__every_seconds=0, checkpoints__keep=2, env__kwargs={"raise_after": 65}
    )
    file, out = write_sweep(tmp_path, base, grid={"seed": [0]}), uri("results/a")
    monkeypatch.chdir(tmp_path)
    failed = cli("sweep", file, "--out", out)  # each env fails in its 65th step, so the run needs two attempts
    assert failed.code == 1
    [half] = trial_folders(download(out, tmp_path / "half"))
    assert (record_of(half)["status"], len(rows_of(half))) == ("failed", 4)
    assert "is not empty" in cli("sweep", file, "--out", out).err

    resumed = cli("resume", out)
    assert resumed.code == 0
    assert "not-a-secret" not in failed.out + failed.err + resumed.out
    [whole] = trial_folders(download(out, tmp_path / "whole"))
    assert rows_of(whole)[:4] == rows_of(half)
    assert rows_of(whole)[-1]["env_steps"] >= 800
    assert [len(list(whole.glob(pattern))) for pattern in ("checkpoints/*", "events.*")] == [2, 1]
    assert helm_rllib.load_agent(whole).act(helm_rllib.make_env(base).reset()[0]) in (0, 1)
    assert not list(tmp_path.glob("s3*"))


def test_a_live_writer_keeps_others_out_and_a_dead_one_does_not(uri, monkeypatch):
    monkeypatch.setattr(stores, "_HEARTBEAT_SECONDS", 0.4)
    store = stores.Store(uri("results/b"))
    with store.sole_writer(), pytest.raises(UserError, match="another process"), store.sole_writer():
        pass
    store.write(".lock", b"left by a killed driver")
    with store.sole_writer():
        assert store.read(".lock") != b"left by a killed driver"


@pytest.mark.parametrize(
    "spoil", [lambda uri: uri.replace("results", "absent"), lambda uri: uri.replace("not-a", "bad")]
)
def test_a_place_that_cannot_be_written_is_refused_at_once(models, uri, tmp_path, cli, spoil):
    result = cli("sweep", write_sweep(tmp_path, tiny(models), grid={"seed": [0]}), "--out", spoil(uri("results/c")))
    assert result.code == 2
    assert "check the address and credentials" in result.err


def test_a_single_run_refuses_a_uri(cli):
    result = cli("train", "quickstart", "--out", "s3://results/run")
    assert (result.code, "not a URI" in result.err) == (2, True)
