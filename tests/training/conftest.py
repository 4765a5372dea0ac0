import contextlib

import pytest

from helm_rllib.training.api import blueprint_of
from helm_rllib.training.trainer import Trainer
from helm_rllib.training.wiring import Wiring, new_run_name


@pytest.fixture
def trainer_for(local_ray):
    """Build trainers that serve in-process and are closed with the test."""
    with contextlib.ExitStack() as stack:

        def build(experiment, start=None):
            wiring = Wiring(blueprint_of(experiment), None, new_run_name())
            stack.callback(wiring.backend().close, wiring.name)
            return stack.enter_context(contextlib.closing(Trainer(wiring.described().calibrated(), start)))

        yield build
