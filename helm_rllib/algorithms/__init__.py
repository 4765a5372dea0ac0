"""The maths of PPO, IMPALA and R2D2, on plain arrays."""
