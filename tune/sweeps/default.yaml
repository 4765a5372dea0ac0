# Does the frozen memory help? On the shortest Memory task it learns in a few minutes, while an agent without it guesses.
base: quickstart
set:
  env.id: MiniGrid-MemoryS7-v0
  env_steps: 90k
grid:
  memory.method: [helm_v2, none]
  seed: [0, 1]
