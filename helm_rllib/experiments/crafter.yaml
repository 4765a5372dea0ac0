# Crafter, with its achievements as metrics, the choices of `try`, and a shorter horizon
env_steps: 1M
env: {id: "crafter:Env", metrics: [achievements], has_success: false}
algorithm:
  learning_rate: 1e-3
  final_learning_rate: 0
  adam_epsilon: 1e-5
  rollout_length: 32
  minibatches: 4
  gamma: 0.95
  gae_lambda: 0.65
  normalise_rewards: true
policy: {encoder: patch_cnn}
memory: {method: gru, length: 32}
resources: {envs_per_runner: 32}
precision: {policy: auto}
logging: {episodes: true}  # its score is over all of them
