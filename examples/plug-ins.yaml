# The three plug-ins of this folder, in one agent
env_steps: 60k
env: {id: MiniGrid-DoorKey-5x5-v0}
algorithm: {rollout_length: 32, gae_lambda: 0.95, minibatches: 4}
policy:
  encoder: patches:Patches
  encoder_settings: {side: 8}
memory:
  method: min_gru:MinGRU
  hidden_size: 64
exploration:
  method: curiosity:Curiosity
  weighting: auto
  width: 32
resources: {envs_per_runner: 32}
