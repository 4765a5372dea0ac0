"""Where a run's rows go, beside its own folder."""
