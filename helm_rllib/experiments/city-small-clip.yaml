# `explore` in CitySmall, a 3D world with no task, with `novelty` on a student of real CLIP
env_steps: 300k
env:
  id: helm_rllib/CitySmall-v1
algorithm:
  learning_rate: 1e-3
  adam_epsilon: 1e-5
  rollout_length: 32
  minibatches: 4
  gamma: 0.97
  gae_lambda: 0.9
policy:
  encoder: patch_cnn
exploration:
  method: novelty
  image_encoder: student:clip-vit-b-32
resources:
  envs_per_runner: 32
precision:
  encoder: auto
  policy: auto
