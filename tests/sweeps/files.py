import json

from tests.helpers import write_experiment


def write_sweep(folder, base, **content):
    write_experiment(folder / "base.yaml", base)
    (folder / "grid.yaml").write_text(json.dumps({"base": "base.yaml", **content}))
    return folder / "grid.yaml"


def trial_folders(out):
    return sorted(path for path in out.glob("[0-9]*") if path.is_dir())
