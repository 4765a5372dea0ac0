# PPO that remembers and explores on MiniGrid-MemoryS11, on real CLIP; distilgpt2 stands in for Transformer-XL
seed: 0
env_steps: 200k
env:
  id: MiniGrid-MemoryS11-v0
algorithm:
  name: ppo
  learning_rate: 1e-3
  adam_epsilon: 1e-5
  rollout_length: 32
  minibatches: 4
  gae_lambda: 0.95
policy:
  encoder: patch_cnn
memory:
  method: helm_v2
  image_encoder: clip-vit-b-32
  language_model: distilbert/distilgpt2
  length: 32
  history_components: 512
  calibration_steps: 4096
exploration:
  method: novelty
  image_encoder: clip-vit-b-32
resources:
  envs_per_runner: 32
precision:
  encoder: auto
  language_model: auto
  policy: auto
