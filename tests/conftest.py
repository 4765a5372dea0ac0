import contextlib
import logging
import os
import shutil
import tempfile
from types import SimpleNamespace

import psutil
import pytest

from tests import helpers

# Ray starts only through our launcher, which keeps it on loopback: never by itself, and never a user's cluster.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.pop("RAY_ADDRESS", None)
# Several test processes share the cores, and the models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# No test may find a student of the user's, or leave one. The folder goes when the process ends.
_ASSETS = tempfile.TemporaryDirectory(prefix="helm-rllib-assets-")
os.environ["HF_ASSETS_CACHE"] = _ASSETS.name


@pytest.fixture(scope="session")
def local_ray():
    from helm_rllib.launch.cluster import ray_session

    with ray_session():
        yield


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    from tests.tiny_models import save_all

    return save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def trained(models, local_ray, tmp_path_factory):
    """A finished run with memory and bonus, in a path that a shell would trip over. Do not change it."""
    import helm_rllib

    out = tmp_path_factory.mktemp("runs") / ("a [red] run's $HOME; é" + "x" * 120)
    return helm_rllib.train(helpers.tiny(models, "helm_v2", "lse_ngu", env_steps=3000), out)


@pytest.fixture(scope="session")
def ld_run(models, local_ray, tmp_path_factory):
    """A finished run, from which `s_ld` can shuffle captions."""
    import helm_rllib

    return helm_rllib.train(helpers.tiny(models, "none", "ld", helpers.WALK), tmp_path_factory.mktemp("runs") / "ld")


@pytest.fixture
def run_copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


@pytest.fixture
def cli(capfd):
    """Run the command line in this process."""
    from helm_rllib.cli.app import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture
def warnings(monkeypatch):
    """The texts that the product warns of."""
    texts = []
    monkeypatch.setattr(
        logging.getLogger("helm_rllib"), "warning", lambda text, *parts: texts.append(text % parts if parts else text)
    )
    return texts


@pytest.fixture
def spawn(tmp_path):
    """Start processes that are ended with the test, children and all. Each has its output in `.log`."""
    started = []

    def run(command, **options):
        log = tmp_path / f"process{len(started)}.log"
        started.append(helpers.start(command, log, **options))
        started[-1].log = log
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
        print(process.log.read_text()[-4000:])


@pytest.fixture
def trainer_for(local_ray):
    """Build trainers that serve in-process, unless given a pool, and are closed with the test."""
    from helm_rllib.rllib.context import RunContext, new_run_name
    from helm_rllib.training.api import agent_spec_of
    from helm_rllib.training.trainer import Trainer

    with contextlib.ExitStack() as stack:

        def build(experiment, start=None, pool=None):
            context = RunContext(agent_spec_of(experiment), pool, new_run_name())
            stack.callback(context.backend().close, context.name)
            ready = context.described().calibrated().grounded(print)[0].with_earlier_run(print)
            return stack.enter_context(contextlib.closing(Trainer(ready, start)))

        yield build
