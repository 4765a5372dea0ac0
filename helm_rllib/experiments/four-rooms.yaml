# HELMv2 on MiniWorld-FourRooms on a laptop; ResNet-18 and distilgpt2 stand in for the papers' models
env_steps: 117k
env:
  id: MiniWorld-FourRooms-v0
algorithm:
  rollout_length: 32
  gamma: 0.97
  gae_lambda: 0.95
  minibatches: 4
memory:
  method: helm_v2
  image_encoder: timm/resnet18.a1_in1k
  image_size: 32
  language_model: distilbert/distilgpt2
  length: 16
resources:
  envs_per_runner: 32
precision:
  language_model: auto
