"""`python tune/sweep.py [FILE] [--out DIR] [--dry-run]` is `helm-rllib sweep`, with a default FILE."""

import sys
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path.insert(0, str(here.parent))  # the checkout's own code, whether or not it is installed
    from helm_rllib.cli.app import main

    main(["sweep", *sys.argv[1:]], default_map={"sweep": {"file": str(here / "sweeps" / "default.yaml")}})
