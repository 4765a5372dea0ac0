seed: 2
env_steps: 1000000
env:
  id: MiniGrid-KeyCorridorS3R3-v0
  kwargs: {}
  action_repeat: 1
  max_episode_steps: null
  has_success: null
  return_range: null
  noisy_tv_action: null
algorithm:
  name: ppo
  learning_rate: 0.0005
  final_learning_rate: null
  rollout_length: 64
  gamma: 0.95
  max_gradient_norm: 0.5
  weight_decay: 0.01
  entropy_coefficient: 0.01
  final_entropy_coefficient: null
  value_coefficient: 0.5
  epochs: 3
  minibatches: 8
  gae_lambda: 0.9
  clip_range: 0.2
  standardise_advantages: batch
  normalise_rewards: false
  reward_clip: null
  bootstrap_time_limits: true
policy:
  encoder: small_cnn
memory:
  method: none
exploration:
  method: none
resources:
  env_runners: 0
  envs_per_runner: 32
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
  encoder: float32
  language_model: float32
checkpoints:
  every_seconds: 30.0
  keep: 3
logging:
  wandb_project: null
