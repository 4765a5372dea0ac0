"""Bridges from image embeddings to a language model, and the history that comes out."""
