seed: 0
env_steps: 300000
env:
  id: helm_rllib/CitySmall-v1
  kwargs: {}
  wrappers: []
  reset_options: {}
  inputs: null
  action_repeat: 1
  max_episode_steps: null
  success_key: null
  has_success: null
  metrics: []
  return_range: null
  noisy_tv_action: null
algorithm:
  name: r2d2
  learning_rate: 0.0005
  final_learning_rate: null
  rollout_length: 16
  gamma: 0.97
  max_gradient_norm: 40.0
  weight_decay: 0.0
  adam_epsilon: 1.0e-08
  batch_size: 32
  sequence_length: 10
  overlap: null
  burn_in: 20
  n_step: 3
  replay_steps: 100000
  learning_starts: 2000
  replay_ratio: 2.0
  priority_exponent: 0.9
  importance_exponent: 0.6
  priority_mix: 0.9
  target_update_period: 40
  epsilon: 0.4
  epsilon_spread: 7.0
policy:
  encoder: patch_cnn
  encoder_settings: {}
  image_encoder: null
  image_size: null
  goal: words
  grounding_steps: null
memory:
  method: none
exploration:
  method: travel_novelty
  weighting: auto
  bonus_scale: 0.01
  decay_steps: null
  normalise: false
  only_bonus: false
  image_encoder: student:clip-vit-b-32
  image_size: null
  capacity: 1024
resources:
  env_runners: 0
  envs_per_runner: 32
  overlap: false
  cpus_per_runner: 1.0
  cpus_per_trial: 1.0
  learners: 0
  cpus_per_learner: 1.0
  gpus_per_learner: 0.0
  device: auto
  pool:
    replicas: 0
    gpus: auto
    placement: spread
    node_resources: {}
    threads: null
    memory_gb: null
    cache_mb: 256.0
    batch_wait_ms: null
precision:
  encoder: auto
  language_model: float32
  policy: auto
evaluation:
  every_steps: null
  episodes: 50
checkpoints:
  every_seconds: 30.0
  keep: 3
  replay_every_seconds: null
logging:
  wandb_project: null
  episodes: false
