import logging
from typing import Annotated

import typer

from helm_rllib.config.loading import packaged_experiments
from helm_rllib.config.variants import VARIANTS
from helm_rllib.errors import UserError
from helm_rllib.frozen.sources import BUILT_IN


def list_choices(
    envs: Annotated[bool, typer.Option("--envs", help="List the registered env ids instead.")] = False,
) -> None:
    """List the packaged experiments, the methods and the built-in models."""
    if envs:
        import gymnasium
        import minigrid  # noqa: F401 - registers its ids

        from helm_rllib.envs.miniworld.opengl import import_miniworld

        try:
            import_miniworld()
        except UserError as error:
            logging.getLogger("helm_rllib").warning("its ids are left out, since %s", error)
        print("\n".join(sorted(gymnasium.registry)))
        return
    print("experiments")
    for name, summary in packaged_experiments().items():
        print(f"  {name:<31}{summary}")
    print("\nmethods")
    for section, (selector, variants) in VARIANTS.items():
        print(f"  {section + '.' + selector:<20}{', '.join(variants)}")
    print("\nbuilt-in models (or a hub id or a folder; random:NAME has random weights, student:NAME is a small copy)")
    for name, model in BUILT_IN.items():
        print(f"  {name:<20}{model.hub_id}")
