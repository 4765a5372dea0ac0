"""Looking at models and results, without Ray."""
