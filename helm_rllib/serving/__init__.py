"""The server of frozen models, and its client. Neither needs Ray."""
