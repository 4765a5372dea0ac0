# HELMv2 on MiniWorld-TMaze on a laptop; ResNet-18 and distilgpt2 stand in for the papers' models
env_steps: 100k
env:
  id: MiniWorld-TMaze-v0
algorithm:
  rollout_length: 64
  gae_lambda: 0.95
  normalise_rewards: true
memory:
  method: helm_v2
  image_encoder: timm/resnet18.a1_in1k
  image_size: 64
  language_model: distilbert/distilgpt2
  length: 16
resources:
  envs_per_runner: 32
precision:
  language_model: int8
