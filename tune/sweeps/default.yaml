# With and without the frozen memory, on the shortest Memory task, which it learns in a few minutes
base: quickstart
set:
  env.id: MiniGrid-MemoryS7-v0
  env_steps: 90k
grid:
  memory.method: [helm_v2, none]
  seed: [0, 1]
