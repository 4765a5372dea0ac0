import contextlib
import sys

from helm_rllib.cli.options import ExperimentArgument, SetOption, experiment_from
from helm_rllib.config.loading import experiment_yaml


def show(experiment: ExperimentArgument, assignments: SetOption = None) -> None:
    """Print the resolved experiment as YAML."""
    resolved = experiment_from(experiment, assignments)
    if ":" not in resolved.env.id:  # a user's module is not imported here, since it may be slow or absent
        with contextlib.redirect_stdout(sys.stderr):
            from helm_rllib.envs.lookup import find_spec

            find_spec(resolved.env.id)
    print(experiment_yaml(resolved), end="")
