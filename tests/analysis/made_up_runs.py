"""Run folders with given scores, which nothing trained."""

import functools
import json

from helm_rllib import load_experiment
from helm_rllib.config.loading import experiment_yaml
from helm_rllib.config.schema import model_names

STEPS = 1000


@functools.cache
def _config(settings):
    experiment = load_experiment("memory-s11", {"env_steps": STEPS, **json.loads(settings)})
    models = {name: {"name": name, "revision": "abc"} for name in model_names(experiment)}
    return experiment_yaml(experiment).removeprefix("seed: 0\n"), models


def make_run(path, score, seed=0, status="finished", curve=None, row=None, **settings):
    """`curve` is its success at each tenth of the budget. In `settings`, two underscores stand for a dot."""
    config, models = _config(json.dumps({key.replace("__", "."): value for key, value in settings.items()}))
    path.mkdir(parents=True)
    (path / "config.yaml").write_text(f"seed: {seed}\n{config}")
    (path / "run.json").write_text(json.dumps({"format_version": 1, "status": status, "models": models}))
    rows = [
        {"env_steps": 100 * n, "seconds": 6.0 * n, "episodes": 100 * n, "task_return": x or 0, "success_rate": x}
        for n, x in enumerate(curve or [score * n / 10 for n in range(1, 10)] + [score], start=1)
    ]
    (path / "metrics.jsonl").write_text("".join(json.dumps(each | (row or {})) + "\n" for each in rows))
    return path


def make_group(folder, scores, **settings):
    return [make_run(folder / str(seed), score, seed, **settings) for seed, score in enumerate(scores)]
