# PPO with caption novelty on the sparse MiniGrid-DoorKey-8x8; all-MiniLM-L6-v2 stands in for the paper's encoders
env_steps: 200k
env:
  id: MiniGrid-DoorKey-8x8-v0
algorithm:
  rollout_length: 64
  gae_lambda: 0.95
exploration:
  method: lang_ngu
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  bonus_scale: 2e-3
  decay_steps: 250k
  stride: 1
resources:
  envs_per_runner: 32
