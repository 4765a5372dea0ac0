"""Our subclasses of RLlib's algorithm, learner, module, runner and connectors."""
