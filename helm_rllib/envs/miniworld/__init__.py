"""Stock MiniWorld tasks without a display, with captions."""
