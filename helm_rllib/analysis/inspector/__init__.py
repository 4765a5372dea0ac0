"""One episode of a trained agent, as a page: what it remembered, and what it found new."""
