"""Ray actors that host frozen models, and their client."""
