# doorkey-8x8 with a smaller, longer bonus, on MiniGrid-KeyCorridorS3R3; all-MiniLM-L6-v2 stands in for the paper's encoders
env_steps: 600k
env: {id: MiniGrid-KeyCorridorS3R3-v0}
algorithm: {learning_rate: 5e-4, rollout_length: 64, gamma: 0.95, gae_lambda: 0.9}
exploration:
  method: lang_ngu
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  bonus_scale: 6e-4
  decay_steps: 2M
  stride: 1
resources: {envs_per_runner: 32}
