seed: 0
env_steps: 1000000
env:
  id: crafter:Env
  kwargs: {}
  wrappers: []
  reset_options: {}
  inputs: null
  action_repeat: 1
  max_episode_steps: 10000
  success_key: null
  has_success: null
  metrics:
  - achievements
  return_range: null
  noisy_tv_action: null
algorithm:
  name: ppo
  learning_rate: 0.001
  final_learning_rate: 0.0
  rollout_length: 32
  gamma: 0.95
  max_gradient_norm: 0.5
  weight_decay: 0.01
  adam_epsilon: 1.0e-05
  entropy_coefficient: 0.03
  final_entropy_coefficient: null
  value_coefficient: 0.5
  epochs: 3
  minibatches: 8
  gae_lambda: 0.65
  clip_range: 0.2
  standardise_advantages: batch
  normalise_rewards: true
  reward_clip: null
  bootstrap_time_limits: true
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
  method: none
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
    replicas: 1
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
  episodes: true
