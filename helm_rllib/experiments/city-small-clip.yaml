# PPO in CitySmall, a 3D world with no task, with `travel_novelty` on a student of real CLIP
env_steps: 300k
env:
  id: helm_rllib/CitySmall-v1
algorithm:
  learning_rate: 1e-3
  final_learning_rate: 0
  adam_epsilon: 1e-5
  rollout_length: 32
  epochs: 2
  minibatches: 4
  gamma: 0.97
  gae_lambda: 0.9
policy:
  encoder: patch_cnn
exploration:
  method: travel_novelty
  image_encoder: student:clip-vit-b-32
resources:
  envs_per_runner: 32
precision:
  encoder: auto
  policy: auto
