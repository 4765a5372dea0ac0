"""Starting or joining Ray, and checking that the work fits it."""
