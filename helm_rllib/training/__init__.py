"""The run loop."""
