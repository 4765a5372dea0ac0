# IMPALA on MiniGrid-DoorKey-5x5, with no frozen model
env_steps: 150k
env:
  id: MiniGrid-DoorKey-5x5-v0
algorithm:
  name: impala
  learning_rate: 6e-4
  gamma: 0.95
  rollout_length: 16
  batch_size: 8
  # Advantages are not standardised, so this is far smaller than PPO's.
  entropy_coefficient: 5e-4
  max_gradient_norm: 1
resources:
  envs_per_runner: 32
