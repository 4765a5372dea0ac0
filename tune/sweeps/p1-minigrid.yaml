# P1 on its six other MiniGrid tasks, with a memoryless control.
# Figure 2: lstm, helm, helm_cs, helm_v2. Figure 5 adds helm_shift and helm_clip; figure 7, shelm and rand_ortho.
base: p1-minigrid-*
grid:
  memory.method: [none, lstm, helm, helm_cs, helm_shift, helm_clip, helm_v2, shelm, rand_ortho]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29]
