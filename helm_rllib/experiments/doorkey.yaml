# HELMv2 on MiniGrid-DoorKey-5x5 in minutes; DINOv2 and distilgpt2 stand in for the papers' models
env_steps: 60k
env:
  id: MiniGrid-DoorKey-5x5-v0
algorithm:
  rollout_length: 32
  gae_lambda: 0.95
memory:
  method: helm_v2
  image_encoder: facebook/dinov2-small
  image_size: 112
  language_model: distilbert/distilgpt2
  length: 16
resources:
  envs_per_runner: 32
precision:
  language_model: auto
