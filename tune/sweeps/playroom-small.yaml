# P2's Playroom comparisons on a laptop, with stand-in encoders. The bonuses' scales are P2's, and untuned for PPO.
base: playroom-*
metric: success_rate
grid:
  exploration.method: [none, vis_ngu, lang_ngu, lse_ngu, vis_rnd, lang_rnd, ld]
