"""The RLlib side: launch, connectors, modules and algorithms."""
