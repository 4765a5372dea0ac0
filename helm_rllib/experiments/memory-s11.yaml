# PPO with `helm_v2` and a tuned `lse_ngu` on MiniGrid-MemoryS11; DINOv2 and distilgpt2 stand in for the papers' models
seed: 0
env_steps: 395k  # a run ends with a whole iteration, and so stays under 400k
env:
  id: MiniGrid-MemoryS11-v0
algorithm:
  name: ppo
  learning_rate: 5e-4
  # Once the task is solved, standardised advantages are mostly noise, and one late update can undo the policy.
  final_learning_rate: 0
  rollout_length: 32
  gae_lambda: 0.95
policy:
  encoder: small_cnn
memory:
  method: helm_v2
  image_encoder: facebook/dinov2-small
  language_model: distilbert/distilgpt2
  length: 16
exploration:
  method: lse_ngu
  image_encoder: facebook/dinov2-small
  bonus_scale: 6e-4
  # The bonus is always positive, so with more of it an agent may learn never to end its episode. If it fades sooner,
  # the agent may stop walking back to the cue before it has learned to use it.
  decay_steps: 600k
  stride: 1
resources:
  # Each call of the language model reads all its weights, so a wider batch is cheaper per step.
  envs_per_runner: 64
precision:
  language_model: auto
