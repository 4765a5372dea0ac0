import itertools
import shutil
from types import SimpleNamespace
from unittest import mock

import pytest

from helm_rllib.errors import RunError, UserError
from helm_rllib.storage.checkpoints import list_checkpoints
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.sweeps import trial
from helm_rllib.sweeps.mirror import Mirror, StoreActor
from tests.helpers import record_of, rows_of


def test_a_push_that_is_cut_off_anywhere_leaves_a_run_to_resume(run_copy, tmp_path):
    for allowed in itertools.count(2):
        out = tmp_path / f"out{allowed}"
        store, calls = StoreActor(str(out)), iter(range(allowed))
        mirror = Mirror(lambda *call, store=store, calls=calls: (next(calls), store.call(*call)), "t", run_copy)
        try:
            mirror.push()
            break
        except StopIteration:
            assert record_of(out / "t")["status"] == "running"
            assert record_of(out / "t")["models"]
            assert not list_checkpoints(out / "t/checkpoints") or rows_of(out / "t") == rows_of(run_copy)
    assert allowed > 5
    assert record_of(out / "t") == record_of(run_copy)


def test_a_failed_pull_pushes_nothing(run_copy, monkeypatch):
    store, methods = StoreActor(str(run_copy.parent)), []

    def ask(_, method, *arguments):
        methods.append(method)
        if methods.count("read") == 3:
            methods.append("read")
            raise OSError("no space")
        return store.call(method, *arguments)

    monkeypatch.setattr(trial, "ask_store", ask)
    with pytest.raises(RunError, match="no space"), trial._run_folder(run_copy.name, trial.Destination(None, "", "")):
        pass
    assert "write" not in methods
    assert methods[-1] == "release"


def test_a_trial_whose_checkpoints_are_gone_keeps_its_rows(run_copy):
    folder = RunFolder(run_copy)
    folder.update_record(status="interrupted")
    shutil.rmtree(folder.checkpoints)
    rows, context = folder.rows(), SimpleNamespace(spec=SimpleNamespace(experiment=folder.experiment()))
    with mock.patch("helm_rllib.sweeps.trial.ask_store"), pytest.raises(UserError, match="no checkpoint"):
        next(trial._trial_rows(run_copy.name, context, trial.Destination(run_copy.parent, run_copy.name, "")))
    assert folder.rows() == rows
