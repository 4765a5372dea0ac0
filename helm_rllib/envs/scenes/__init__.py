"""What Playroom and City share: shapes built in code, a renderer, and an agent that walks."""
