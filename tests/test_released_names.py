"""No released name may go. Before a release, `python -m tests.test_released_names` adds the new ones to the list."""

import dataclasses
import inspect
import re

import gymnasium as gym
import typer

import helm_rllib
import helm_rllib.envs  # registers the env ids
from docs.keys import fields_of
from helm_rllib import extend
from helm_rllib.agent.acting import Agent
from helm_rllib.cli.app import app
from helm_rllib.config.grids import SweepFile
from helm_rllib.config.loading import packaged_experiments
from helm_rllib.config.schema import Experiment
from helm_rllib.config.variants import VARIANTS
from tests.helpers import ROOT

LIST = ROOT / "tests/released_names.txt"


def keys():
    yield from (f"key {key}" for key, *_ in fields_of(Experiment, ""))
    yield from (f"sweep key {key}" for key, *_ in fields_of(SweepFile, ""))
    for section, (_, variants) in VARIANTS.items():
        for name, kind in variants.items():
            yield from (f"key {key} of {name}" for key, *_ in fields_of(kind, f"{section}."))


def flags():
    for verb, command in typer.main.get_command(app).commands.items():
        yield f"verb {verb}"
        yield from (f"verb {verb} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))


def arguments_of(name, function):
    yield f"python {name}"
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters):
        yield f"python {name} takes {each.name}" + ("" if each.kind == each.KEYWORD_ONLY else f" at {place}")


def python_names():
    for name in helm_rllib.__all__:
        yield from arguments_of(name, getattr(helm_rllib, name))
    documented = re.findall(r"`(\w+)[`( ]", (ROOT / "docs/extending.md").read_text())
    for name in extend.__all__:
        kind = getattr(extend, name)
        yield f"python extend.{name}"
        fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        ours = [vars(base) for base in kind.__mro__ if base.__module__.startswith("helm_rllib.")]
        yield from (f"python extend.{name}.{member}" for member in set(fields).union(*ours).intersection(documented))
    yield from arguments_of("agent.act", Agent.act)
    yield from arguments_of("agent.reset", Agent.reset)


def public_names():
    envs = [f"env {name}" for name in gym.registry if name.startswith("helm_rllib/")]
    experiments = [f"experiment {name}" for name in packaged_experiments()]
    return {*keys(), *flags(), *python_names(), *envs, *experiments}


def released():
    return set(LIST.read_text().splitlines())


def test_every_released_name_is_still_there():
    assert released()
    assert released() - public_names() == set()


if __name__ == "__main__":
    LIST.write_text("\n".join(sorted(released() | public_names())) + "\n")
