# PPO with `novelty`, from pixels alone and with no setting for the task; set env.id and env_steps to yours
env_steps: 100k
env:
  id: MiniGrid-DoorKey-8x8-v0
algorithm:
  learning_rate: 5e-4
  adam_epsilon: 1e-5
  rollout_length: 32
  gae_lambda: 0.95
policy:
  encoder: patch_cnn
exploration:
  method: novelty
resources:
  envs_per_runner: 32
