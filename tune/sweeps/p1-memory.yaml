# P1 on the Memory task: the left panels of figures 2 and 7, with a memoryless control.
base: p1-memory
grid:
  memory.method: [none, lstm, helm, helm_cs, helm_v2, shelm, rand_ortho]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29]
