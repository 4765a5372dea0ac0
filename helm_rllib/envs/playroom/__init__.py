"""An open counterpart of P2's Playroom."""
