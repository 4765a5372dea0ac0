# With and without the frozen memory, on a task that the memory learns in a few minutes
base: quickstart
set:
  env_steps: 160k
grid:
  memory.method: [helm_v2, none]
  seed: [0, 1]
