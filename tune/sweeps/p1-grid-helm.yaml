# P1's search (appendix E) for HELM, which also has an inverse temperature. Its tuned values were never published.
base: p1-*
set:
  env_steps: 500k
  memory.method: helm
grid:
  memory.inverse_temperature: [100, 500, 1000, 5000]
  algorithm.learning_rate: [5e-4, 3e-4, 5e-5, 1e-5]
  algorithm.entropy_coefficient: [0.05, 0.01, 0.005, 0.001]
  algorithm.rollout_length: [32, 64, 128]
