# PPO that remembers and explores on MiniGrid-MemoryS11; DINOv2 and distilgpt2 stand in for the papers' models
seed: 0
env_steps: 300_000
env:
  id: MiniGrid-MemoryS11-v0
algorithm:
  name: ppo
  learning_rate: 3e-4
  rollout_length: 64
  gae_lambda: 0.95
policy:
  encoder: small_cnn
memory:
  method: helm_v2
  image_encoder: facebook/dinov2-small
  language_model: distilbert/distilgpt2
  layers: 3
  length: 16
exploration:
  method: lse_ngu
  image_encoder: facebook/dinov2-small
  bonus_scale: 1e-3
  # The bonus is always positive, so without decay an agent may learn never to end its episode.
  decay_steps: 220_000
  stride: 1
resources:
  envs_per_runner: 32
precision:
  language_model: int8
