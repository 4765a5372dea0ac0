seed: 0
env_steps: 4096
env:
  id: tests.toy_envs:Cue-v0
  kwargs: {}
  action_repeat: 1
  max_episode_steps: null
  has_success: null
  return_range: null
  noisy_tv_action: null
algorithm:
  name: ppo
  learning_rate: 0.001
  rollout_length: 32
  gamma: 0.99
  max_gradient_norm: 0.5
  weight_decay: 0.01
  entropy_coefficient: 0.01
  final_entropy_coefficient: null
  value_coefficient: 0.5
  epochs: 3
  minibatches: 4
  gae_lambda: 0.99
  clip_range: 0.2
  standardise_advantages: batch
  normalise_rewards: false
  reward_clip: null
  bootstrap_time_limits: true
policy:
  encoder: small_cnn
memory:
  method: helm_v2
  language_model: CHECKOUT/tests/vectors/trxl
  length: 4
  layers: null
  calibration_steps: 128
  standardise_history: true
  image_encoder: CHECKOUT/tests/format_1/encoder
  image_size: null
exploration:
  method: vis_ngu
  bonus_scale: 0.0001
  decay_steps: null
  normalise: false
  only_bonus: false
  stride: 1
  neighbours: 10
  capacity: 12000
  lifelong_factor: false
  encoder: helm_small_cnn
  learning_rate: 0.0005
  source_run: null
resources:
  env_runners: 0
  envs_per_runner: 8
  cpus_per_runner: 1.0
  cpus_per_trial: 1.0
  learners: 0
  cpus_per_learner: 1.0
  gpus_per_learner: 0.0
  device: cpu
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
