"""Checks and figures of Playroom and City. Run each as `python -m benchmarks.worlds.NAME`."""
