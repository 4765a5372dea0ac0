"""Trainable encoders, of which the policy and the bonuses each build their own."""
