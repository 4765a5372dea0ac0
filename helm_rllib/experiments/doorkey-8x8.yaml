# PPO with caption novelty on the sparse MiniGrid-DoorKey-8x8; all-MiniLM-L6-v2 stands in for the paper's encoders
env_steps: 250k
env:
  id: MiniGrid-DoorKey-8x8-v0
algorithm:
  learning_rate: 5e-4
  rollout_length: 64
  # The bonus pays within a few steps of the action that earns it, so a short horizon has less noise.
  gamma: 0.95
  gae_lambda: 0.9
exploration:
  method: lang_ngu
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  bonus_scale: 2e-3
  decay_steps: 250k
  stride: 1
resources:
  envs_per_runner: 32
