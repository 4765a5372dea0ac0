# P1's search (appendix E) on all 15 tasks. Its authors' tuned learning rate is often 1e-4, which the appendix omits.
base: p1-*
set:
  env_steps: 500k
grid:
  memory.method: [helm_v2, helm_cs, lstm]
  algorithm.learning_rate: [5e-4, 3e-4, 5e-5, 1e-5]
  algorithm.entropy_coefficient: [0.05, 0.01, 0.005, 0.001]
  algorithm.rollout_length: [32, 64, 128]
