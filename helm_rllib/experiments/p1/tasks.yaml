# P1's tasks. tuned.csv holds what its authors tuned per task and method (github.com/ml-jku/helm, configs/).
shared:
  env_steps: 500k
  env:
    return_range: [0, 1]
  algorithm:
    name: ppo
    epochs: 3
    minibatches: 8
    gamma: 0.99
    gae_lambda: 0.99
    standardise_advantages: minibatch
    normalise_rewards: true
    reward_clip: 1
    bootstrap_time_limits: false
  policy:
    encoder: helm_cnn
  resources:
    envs_per_runner: 16
tasks:
  p1-memory:
    env.id: MiniGrid-MemoryS11-v0
    memory.length: 16
    env_steps: 2M
  p1-minigrid-doorkey-5x5:
    env.id: MiniGrid-DoorKey-5x5-v0
    memory.length: 256
  p1-minigrid-doorkey-6x6:
    env.id: MiniGrid-DoorKey-6x6-v0
    memory.length: 256
  # No source names the variant, so this one is a guess.
  p1-minigrid-dynamic-obstacles:
    env.id: MiniGrid-Dynamic-Obstacles-Random-6x6-v0
    memory.length: 64
  p1-minigrid-key-corridor:
    env.id: MiniGrid-KeyCorridorS3R1-v0
    memory.length: 256
  p1-minigrid-red-blue-doors:
    env.id: MiniGrid-RedBlueDoors-6x6-v0
    memory.length: 512
  p1-minigrid-unlock:
    env.id: MiniGrid-Unlock-v0
    memory.length: 256
  p1-miniworld-collect-health:
    env.id: MiniWorld-CollectHealth-v0
    memory.length: 64
    env.return_range: [-2, 2000]
    env.has_success: false
  p1-miniworld-four-rooms:
    env.id: MiniWorld-FourRooms-v0
    memory.length: 256
  p1-miniworld-maze:
    env.id: MiniWorld-MazeS3Fast-v0
    memory.length: 256
  p1-miniworld-pickup-objects:
    env.id: MiniWorld-PickupObjects-v0
    memory.length: 512
    env.return_range: [0, 5]
  p1-miniworld-put-next:
    env.id: MiniWorld-PutNext-v0
    memory.length: 256
  p1-miniworld-sign:
    env.id: MiniWorld-Sign-v0
    memory.length: 32
  p1-miniworld-t-maze:
    env.id: MiniWorld-TMaze-v0
    memory.length: 256
  p1-miniworld-y-maze:
    env.id: MiniWorld-YMaze-v0
    memory.length: 256
