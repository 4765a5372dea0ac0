seed: 2
env_steps: 400000
env:
  id: MiniGrid-MemoryS11-v0
  kwargs: {}
  action_repeat: 1
  max_episode_steps: null
  has_success: null
  return_range: null
  noisy_tv_action: null
algorithm:
  name: ppo
  learning_rate: 0.0005
  final_learning_rate: 0.0
  rollout_length: 32
  gamma: 0.99
  max_gradient_norm: 0.5
  weight_decay: 0.01
  entropy_coefficient: 0.01
  final_entropy_coefficient: null
  value_coefficient: 0.5
  epochs: 3
  minibatches: 8
  gae_lambda: 0.95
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
  method: lse_ngu
  bonus_scale: 0.0006
  decay_steps: 600000
  normalise: false
  only_bonus: false
  stride: 1
  neighbours: 10
  capacity: 12000
  lifelong_factor: false
  encoder: resnet
  learning_rate: 0.0005
  image_encoder: facebook/dinov2-small
  image_size: null
resources:
  env_runners: 0
  envs_per_runner: 64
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
  language_model: int8
checkpoints:
  every_seconds: 30.0
  keep: 3
logging:
  wandb_project: null
