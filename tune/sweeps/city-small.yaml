# P2's table 6 on a laptop, with stand-in encoders.
base: city-small
metric: coverage
grid:
  exploration.method: [vis_ngu, lang_ngu, lse_ngu, ground_truth_ngu]
  seed: [0, 1, 2]
