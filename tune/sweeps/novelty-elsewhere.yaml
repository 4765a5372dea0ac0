# `explore`, untuned, on tasks unlike MiniGrid: a step penalty with a far goal, and dense rewards with continuous actions
base: explore
set:
  env_steps: 200k
grid:
  env.id: [MountainCar-v0, Pendulum-v1]
  exploration.method: [novelty, none]
  seed: [0, 1, 2]
