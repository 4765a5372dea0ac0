# R2D2 on MiniGrid-DoorKey-5x5, with no frozen model
env_steps: 60k
env:
  id: MiniGrid-DoorKey-5x5-v0
algorithm:
  name: r2d2
  gamma: 0.95
  rollout_length: 16
  sequence_length: 10
  burn_in: 4
  batch_size: 16
  learning_starts: 2k
  target_update_period: 50
  # Until the first success there is nothing to exploit, so most envs explore far more than R2D2's own ladder would.
  epsilon: 0.9
  epsilon_spread: 40
resources:
  envs_per_runner: 32
