# P2's figure 5 and table 6, without ALM, which was never released.
base: p2-city
metric: coverage
grid:
  exploration.method: [vis_ngu, lang_ngu, lse_ngu, ground_truth_ngu]
  exploration.text_encoder: [google-bert/bert-base-uncased, clip-vit-l-14]
  exploration.representation: [continuous, discrete]
  seed: [0, 1, 2, 3, 4]
