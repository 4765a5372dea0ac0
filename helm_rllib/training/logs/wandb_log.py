"""An optional copy of a run's metrics in Weights & Biases."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterable, Iterator

from helm_rllib.config.schema import Experiment
from helm_rllib.errors import UserError
from helm_rllib.storage.run_folder import Row, RunFolder


def require_wandb(experiment: Experiment) -> None:
    if experiment.logging.wandb_project and not importlib.util.find_spec("wandb"):
        raise UserError("logging.wandb_project is set, but wandb is not installed; run `pip install wandb`")


@contextlib.contextmanager
def wandb_log(project: str, folder: RunFolder, earlier: Iterable[Row]) -> Iterator[Callable[[Row], None]]:
    """W&B cannot take steps back, so each attempt is a new run there, which starts with the `earlier` rows."""
    import wandb

    try:
        settings = wandb.Settings(silent=True, console="off", x_disable_stats=True, x_disable_meta=True, symlink=False)
        config = folder.experiment().model_dump()
        run = wandb.init(
            project=project,
            name=folder.path.name,
            dir=folder.path,
            config=config,
            settings=settings,
            reinit="create_new",
        )
    except wandb.Error as error:
        raise UserError(f"cannot log to W&B: {error}; run `wandb login`, or set WANDB_MODE=offline") from None

    def log(row: Row) -> None:
        run.log({name: value for name, value in row.items() if value is not None}, step=row["env_steps"], commit=True)

    with run:
        for row in earlier:
            log(row)
        yield log
