# P2's figure 4. Its s_ld starts from a finished ld run, so it is trained afterwards (docs/papers.md).
base: p2-playroom-*
metric: success_rate
grid:
  exploration.method: [vis_rnd, lang_rnd, ld]
  seed: [0, 1, 2, 3, 4]
