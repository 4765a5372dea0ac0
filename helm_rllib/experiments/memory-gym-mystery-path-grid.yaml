# Memory Gym's MysteryPath-Grid, with the choices of `try`: find an invisible path, and remember where it was lost
env_steps: 2M
env: {id: MysteryPath-Grid-v0, metrics: [num_fails]}
algorithm: {learning_rate: 1e-3, adam_epsilon: 1e-5, rollout_length: 32, minibatches: 4, gamma: 0.97, gae_lambda: 0.9}
policy: {encoder: patch_cnn}
memory: {method: trail, image_encoder: clip-vit-b-32}
exploration: {method: novelty}
resources: {envs_per_runner: 32}
precision: {encoder: auto, policy: auto}
