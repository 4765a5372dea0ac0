"""The policy, and acting with it. Nothing here needs Ray."""
