# IMPALA on MiniGrid-DoorKey-5x5, with no frozen model
env_steps: 80k
env:
  id: MiniGrid-DoorKey-5x5-v0
algorithm:
  name: impala
  learning_rate: 1e-3
  rollout_length: 16
  batch_size: 8
  entropy_coefficient: 0.005
  max_gradient_norm: 1
resources:
  envs_per_runner: 32
