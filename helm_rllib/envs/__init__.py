"""Adapters that give every task one observation format."""
