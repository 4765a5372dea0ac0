# P2's figures 6, 7 and 10, without ALM, which was never released.
base: p2-playroom-*
metric: success_rate
grid:
  exploration.method: [vis_ngu, lang_ngu, lse_ngu]
  exploration.text_encoder: [google-bert/bert-base-uncased, clip-vit-l-14]
  seed: [0, 1, 2, 3, 4]
