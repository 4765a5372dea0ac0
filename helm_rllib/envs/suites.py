"""Outside benchmarks whose ids need no module's name, and how each is installed."""

import importlib.util
import re
from dataclasses import dataclass

from helm_rllib.errors import UserError


@dataclass(frozen=True)
class Suite:
    module: str  # importing it registers the ids
    ids: str | None  # a pattern for their start
    install: str


SUITES = (
    Suite("ale_py", r"ALE/|\w+NoFrameskip-v", "pip install ale-py opencv-python-headless"),
    Suite("crafter", None, "pip install crafter"),
    # It pins versions of gymnasium and pygame that it does not need.
    Suite("memory_gym", r"(Endless-)?(MortarMayhem|MysteryPath|SearingSpotlights)", "pip install --no-deps memory-gym"),
    Suite("popgym", r"popgym-", "pip install popgym"),
    Suite("vizdoom.gymnasium_wrapper", r"Vizdoom", "pip install vizdoom"),
)


def suite_of(module: str, name: str) -> Suite | None:
    """For the two parts of an `env.id`."""
    if module:
        return next((each for each in SUITES if each.module.partition(".")[0] == module.partition(".")[0]), None)
    return next((each for each in SUITES if each.ids and re.match(each.ids, name)), None)


def require_installed(suite: Suite, env_id: str) -> None:
    package = suite.module.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        raise UserError(f"env.id {env_id} needs the package {package}; install it with: {suite.install}")
