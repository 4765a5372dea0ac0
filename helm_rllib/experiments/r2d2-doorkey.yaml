# R2D2 on MiniGrid-DoorKey-5x5, with no frozen model
env_steps: 160k
env:
  id: MiniGrid-DoorKey-5x5-v0
algorithm:
  name: r2d2
  learning_rate: 5e-4
  gamma: 0.9
  n_step: 3
  rollout_length: 16
  sequence_length: 10
  batch_size: 16
  learning_starts: 2k
  target_update_period: 40
  # Until the first success there is nothing to exploit, so the ladder runs from 0.97 down to 0.2.
  epsilon: 0.97
  epsilon_spread: 50
resources:
  envs_per_runner: 32
