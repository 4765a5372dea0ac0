# P2's tasks, with its table 3. tuned.csv holds its tables 4 and 5; City's settings are the methods' own defaults.
# A task's settings are laid over its group's, and then come those under `methods` for the chosen exploration.method.
groups:
  playroom:
    # P2 states no budget. This is 200,000 updates.
    env_steps: 819.2M
    algorithm: {name: impala, rollout_length: 128, batch_size: 32}
    policy: &resnet {encoder: resnet}
    memory: &lstm {method: lstm, hidden_size: 256, length: 128, skip_connection: false}
    resources: &actors {env_runners: 16, envs_per_runner: 16}
    exploration: {method: lse_ngu}
  city:
    env_steps: 100M
    algorithm: {name: r2d2, sequence_length: 100, burn_in: 20, batch_size: 32}
    policy: *resnet
    memory: *lstm
    resources: *actors
    exploration: {method: lse_ngu}
  small-playroom:
    env_steps: 250k
    # A reward comes about once in 1,000 steps. Batches are long and rewards scaled, so that each update has a few.
    algorithm:
      name: ppo
      rollout_length: 256
      minibatches: 16
      epochs: 1
      gamma: 0.97
      gae_lambda: 0.9
      entropy_coefficient: 0.02
      normalise_rewards: true
    exploration: {method: none}
  small-city:
    env_steps: 200k
    algorithm: {name: ppo, rollout_length: 64, gamma: 0.97, gae_lambda: 0.95, epochs: 1}
    exploration: {method: lang_ngu}

# What `policy.goal: grounded` lays over `small-playroom`, whose algorithm it replaces. A task's own `grounded` comes
# after it, and makes that the task's default, unless env.id is set.
grounded:
  algorithm:
    name: ppo
    learning_rate: 1e-3
    final_learning_rate: 0
    adam_epsilon: 1e-5
    rollout_length: 32
    minibatches: 4
    gamma: 0.97
    gae_lambda: 0.9
  policy: {goal: grounded, encoder: none}
  resources: {envs_per_runner: 32}
  precision: {policy: auto}

methods:
  city:
    every: {only_bonus: true}
    ground_truth_ngu: {bin_size: 6.6875}  # of the coverage grid
  small-playroom:
    every: {encoder: small_cnn}
    lang_ngu: &text {text_encoder: sentence-transformers/all-MiniLM-L6-v2}
    lse_ngu: &image {image_encoder: timm/resnet18.a1_in1k, image_size: 64}
  small-city:
    every: {encoder: small_cnn, only_bonus: true, normalise: true, bonus_scale: 0.1}
    lang_ngu: *text
    lse_ngu: *image
    # Scored at every step, the position rewards tight circles for long.
    ground_truth_ngu: {stride: 8, bin_size: 2.4375}

tasks:
  p2-playroom-lift:
    {group: playroom, env: PlayroomLift-v0, tuned: one-room, summary: "The exploration paper's IMPALA on PlayroomLift, for a cluster"}
  p2-playroom-put:
    {group: playroom, env: PlayroomPut-v0, tuned: one-room, summary: "The exploration paper's IMPALA on PlayroomPut, for a cluster"}
  p2-playroom-find:
    {group: playroom, env: PlayroomFind-v0, tuned: house, summary: "The exploration paper's IMPALA on PlayroomFind, for a cluster"}
  p2-city:
    {group: city, env: City-v1, summary: "The exploration paper's R2D2 in City, for a cluster"}
  playroom-lift:
    group: small-playroom
    env: PlayroomLift-v0
    grounded: {env_steps: 160k}
    tuned: one-room
    summary: PPO with grounded goals on PlayroomLift on a laptop
  playroom-put:
    group: small-playroom
    env: PlayroomPut-v0
    grounded: {env_steps: 300k, exploration: {method: goal_novelty}}
    tuned: one-room
    summary: PPO with grounded goals and `goal_novelty` on PlayroomPut on a laptop
  playroom-find:
    group: small-playroom
    env: PlayroomFind-v0
    grounded: {env_steps: 800k, algorithm: {epochs: 2}, policy: {encoder: patch_cnn}, exploration: {method: search_novelty}}
    tuned: house
    summary: PPO with grounded goals and `search_novelty` on PlayroomFind on a laptop
  city-small:
    group: small-city
    env: CitySmall-v1
    summary: PPO on novelty alone in CitySmall on a laptop; MiniLM or ResNet-18 stands in for the paper's encoders
