"""Exploration bonuses: a file per method, beside their base class and the pipeline that runs them."""
