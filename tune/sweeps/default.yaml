# A small grid that shows the machinery at work. At 30k steps no agent has solved the task yet.
base: quickstart
set:
  env_steps: 30k
grid:
  memory.method: [helm_v2, none]
  seed: [0, 1]
