# memory-s11 with a longer memory, on MiniGrid-MemoryS13; DINOv2 and distilgpt2 stand in for the papers' models
# memory-s11.yaml gives the reasons for these settings.
env_steps: 400k
env: {id: MiniGrid-MemoryS13-v0}
algorithm: {learning_rate: 5e-4, final_learning_rate: 0, rollout_length: 32, gae_lambda: 0.95}
memory: {method: helm_v2, image_encoder: facebook/dinov2-small, language_model: distilbert/distilgpt2, length: 32}
exploration: {method: lse_ngu, image_encoder: facebook/dinov2-small, bonus_scale: 6e-4, decay_steps: 600k, stride: 1}
resources: {envs_per_runner: 64}
precision: {language_model: auto}
