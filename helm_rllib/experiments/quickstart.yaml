# PPO that remembers and explores on MiniGrid-MemoryS11; DINOv2 and distilgpt2 stand in for the papers' models
seed: 0
env_steps: 390_000
env:
  id: MiniGrid-MemoryS11-v0
algorithm:
  name: ppo
  learning_rate: 3e-4
  rollout_length: 32
  gae_lambda: 0.95
policy:
  encoder: small_cnn
memory:
  method: helm_v2
  image_encoder: facebook/dinov2-small
  language_model: distilbert/distilgpt2
  length: 16
exploration:
  method: lse_ngu
  image_encoder: facebook/dinov2-small
  bonus_scale: 6e-4
  # The bonus is always positive, so without decay an agent may learn never to end its episode.
  decay_steps: 290_000
  stride: 1
resources:
  # Each call of the language model reads all its weights, so a wider batch is cheaper per step.
  envs_per_runner: 64
precision:
  language_model: int8
