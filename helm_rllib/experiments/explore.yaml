# PPO with `novelty`, from pixels alone and with no setting for the task; set env.id and env_steps to yours
env_steps: 100k
env:
  id: MiniGrid-DoorKey-8x8-v0
algorithm:
  learning_rate: 1e-3
  adam_epsilon: 1e-5
  rollout_length: 32
  minibatches: 4
  gamma: 0.97  # a bonus pays all along, so a short horizon loses little, and spares much noise
  gae_lambda: 0.9
policy:
  encoder: patch_cnn
exploration:
  method: novelty
resources:
  envs_per_runner: 32
precision:
  policy: auto
