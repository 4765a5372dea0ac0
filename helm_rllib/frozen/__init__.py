"""Frozen pretrained models, for inference only."""
