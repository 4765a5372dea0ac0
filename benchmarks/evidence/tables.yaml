# A row is its own or its table's base, with the table's `set`, its own, and the best of its `choices` on the tuning seed.
memory:
  base: memory-s11
  set: {env_steps: 400k, precision.language_model: int8}
  rows:
    helm_v2: {seeds: 5}
    random:
      seeds: 5
      set: {memory.language_model: "random:distilbert/distilgpt2"}
      choices: &recipes  # memory-s11's own, and a shorter bonus, since a long one can teach an agent never to end
        - {algorithm.learning_rate: 5e-4, exploration.decay_steps: 600k}
        - {algorithm.learning_rate: 5e-4, exploration.decay_steps: 290k}
        - {algorithm.learning_rate: 1.5e-3, exploration.decay_steps: 290k}
    random-1-layer:
      set: {memory.language_model: "random:distilbert/distilgpt2", memory.layers: 1, exploration.decay_steps: 290k}
    helm:
      set: {memory.method: helm}
      choices: [{memory.inverse_temperature: 100}, {memory.inverse_temperature: 1000}, {memory.inverse_temperature: 10000}]
    helm_cs: {set: {memory.method: helm_cs}, choices: *recipes}
    none: {set: {memory.method: none}, choices: *recipes}
    no-bonus:
      set: {exploration.method: none}
      choices: &entropies
        [{algorithm.entropy_coefficient: 0.003}, {algorithm.entropy_coefficient: 0.01}, {algorithm.entropy_coefficient: 0.03}]

longer-memory:
  set: {precision.language_model: int8}
  rows:
    s13: {base: memory-s13}
    s17-random: {base: memory-s17-random}

exploration:
  base: doorkey-8x8
  rows:
    doorkey-none: {set: {exploration.method: none}, choices: *entropies}
    doorkey-lang_ngu: {}
    doorkey-vis_ngu:
      set: {exploration.method: vis_ngu, exploration.encoder: small_cnn, exploration.decay_steps: 250k}
      choices: &scales [{exploration.bonus_scale: 1e-4}, {exploration.bonus_scale: 6e-4}, {exploration.bonus_scale: 2e-3}]
    doorkey-lse_ngu:
      set:
        exploration: {method: lse_ngu, image_encoder: facebook/dinov2-small, image_size: 98, stride: 1, decay_steps: 250k}
      choices: *scales
    corridor-none:
      base: key-corridor
      set: {env_steps: 1M, exploration.method: none}
      choices: *entropies
    corridor-lang_ngu: {base: key-corridor}

no-oracle:
  base: explore
  rows:
    doorkey-novelty: {seeds: 5}
    corridor-novelty: {seeds: 5, set: {env.id: MiniGrid-KeyCorridorS3R3-v0, env_steps: 250k}}
    unlock-novelty: {set: {env.id: MiniGrid-UnlockPickup-v0, env_steps: 400k}}
    doorkey-16-novelty: {set: {env.id: MiniGrid-DoorKey-16x16-v0, env_steps: 1M}}
    multiroom-novelty: {set: {env.id: MiniGrid-MultiRoom-N6-v0, env_steps: 150k}}
    corridor-s4-novelty: {set: {env.id: MiniGrid-KeyCorridorS4R3-v0, env_steps: 500k}}
    corridor-s6-novelty: {seeds: 2, set: {env.id: MiniGrid-KeyCorridorS6R3-v0, env_steps: 2M}}
    maze-novelty: {seeds: 2, set: {env.id: MiniGrid-ObstructedMaze-2Dlh-v0, env_steps: 600k}}
    quickstart: {base: quickstart, seeds: 5}

controls-doorkey:
  base: explore
  rows:
    <<: &controls
      no-bonus: {set: {exploration.method: none}}
      no-frames: {set: {exploration: {method: "benchmarks.evidence.ablations:NoFrames", weighting: auto}}}
      no-patches: {set: {exploration: {method: "benchmarks.evidence.ablations:NoPatches", weighting: auto}}}
      no-rarity: {set: {exploration: {method: "benchmarks.evidence.ablations:NoRarity", weighting: auto}}}
      no-balance: {set: {exploration: {method: "benchmarks.evidence.ablations:NoBalance", weighting: auto}}}
      no-fade: {set: {exploration: {method: "benchmarks.evidence.ablations:NoFade", weighting: auto}}}
      no-barrier: {set: {exploration: {method: "benchmarks.evidence.ablations:NoBarrier", weighting: auto}}}
      no-auto: {set: {exploration.bonus_scale: 5e-4}}
      no-whitening: {set: {policy.encoder: small_cnn}}
      tv: {set: {env.noisy_tv_action: 6}}
      e3b-own: {set: {exploration: {method: e3b, weighting: fixed, encoder: patch_cnn}}}
      e3b-auto: {set: {exploration: {method: e3b, weighting: auto, encoder: patch_cnn}}}
      noveld-own: {set: {exploration: {method: noveld, weighting: fixed, encoder: patch_cnn}}}
      noveld-auto: {set: {exploration: {method: noveld, weighting: auto, encoder: patch_cnn}}}
      etd-own: {set: {exploration: {method: etd, weighting: fixed, encoder: patch_cnn}}}
      etd-auto: {set: {exploration: {method: etd, weighting: auto, encoder: patch_cnn}}}
    tv-clip: {set: {env.noisy_tv_action: 6, exploration.image_encoder: clip-vit-b-32, precision.encoder: auto}}
    lse_ngu-own:
      set:
        exploration: &lse_own {method: lse_ngu, image_encoder: clip-vit-b-32, bonus_scale: 0.0083, normalise: true, stride: 8}
        precision.encoder: auto
    lse_ngu-fixed:
      set: {exploration: {method: lse_ngu, weighting: fixed, image_encoder: clip-vit-b-32, stride: 1}, precision.encoder: auto}
    lse_ngu-auto:
      set:
        exploration: &lse_auto {method: lse_ngu, weighting: auto, image_encoder: clip-vit-b-32, stride: 1}
        precision.encoder: auto

controls-corridor:  # A run sees tens of thousands of distinct frames, so CLIP is in int8.
  base: explore
  set: {env.id: MiniGrid-KeyCorridorS3R3-v0, env_steps: 250k}
  rows:
    <<: *controls
    tv-student: {set: {env.noisy_tv_action: 6, exploration.image_encoder: "student:clip-vit-b-32", precision.encoder: int8}}
    lse_ngu-own: {set: {exploration: *lse_own, precision.encoder: int8}}
    lse_ngu-auto: {set: {exploration: *lse_auto, precision.encoder: int8}}

elsewhere:
  base: explore
  rows:
    lava-novelty: {set: {<<: &lava {env.id: MiniGrid-LavaCrossingS9N1-v0, env_steps: 200k}}}
    lava-no-bonus: {set: {<<: *lava, exploration.method: none}}
    impala-novelty:
      base: impala-doorkey
      seeds: 1
      set: {<<: &door {env.id: MiniGrid-DoorKey-8x8-v0, policy.encoder: patch_cnn}, exploration.method: novelty}
    impala-no-bonus: {base: impala-doorkey, seeds: 1, set: *door}
    r2d2-novelty: {base: r2d2-doorkey, seeds: 1, set: {<<: *door, exploration.method: novelty}}
    r2d2-no-bonus: {base: r2d2-doorkey, seeds: 1, set: *door}

lifelong:
  base: explore
  set: {env.id: MiniGrid-KeyCorridorS3R3-v0, env_steps: 250k}
  rows:
    vis_rnd: {set: {exploration: {method: vis_rnd, weighting: auto, encoder: patch_cnn}}}
    ld: {set: {exploration: {method: ld, weighting: auto, encoder: patch_cnn}}}

controls-memory:
  base: quickstart
  rows:
    bag: {set: {memory.method: bag}}
    random: {set: {memory.language_model: "random:distilbert/distilgpt2"}}
    gru:
      set: {memory.method: gru, env_steps: 400k}
      choices: &cells
        - {algorithm.learning_rate: 1e-3, algorithm.epochs: 3}
        - {algorithm.learning_rate: 3e-4, algorithm.epochs: 3}
        - {algorithm.learning_rate: 1e-3, algorithm.epochs: 6}
    lstm: {set: {memory.method: lstm, env_steps: 400k}, choices: *cells}

goals:
  base: playroom-lift
  rows:
    lift-grounded: {}
    lift-words:
      base: explore
      set: {<<: &words {exploration.method: none, algorithm.final_learning_rate: 0}, env.id: helm_rllib/PlayroomLift-v0, env_steps: 160k}
    babyai-grounded: {set: {env.id: BabyAI-GoToLocal-v0, env_steps: 100k, policy: {goal: grounded, grounding_steps: 16k}}}
    babyai-words: {base: explore, set: {<<: *words, env.id: BabyAI-GoToLocal-v0}}

put:
  base: playroom-put
  score: {threshold: 0.6}
  rows:
    goal_novelty: {}
    no-bonus: {set: {exploration.method: none}}
    vis_ngu: {set: {exploration: {method: vis_ngu, weighting: auto, encoder: patch_cnn}}}
    lang_ngu:
      set: {exploration: {method: lang_ngu, weighting: auto, stride: 1, text_encoder: clip-vit-b-32}, precision.encoder: auto}
    lse_ngu:
      set:
        exploration: {method: lse_ngu, weighting: auto, stride: 1, image_encoder: "student:clip-vit-b-32", image_size: null}
        precision.encoder: auto

find:
  base: playroom-find
  score: {threshold: 0.6}
  rows:
    search_novelty: {}
    no-bonus: {set: {exploration.method: none}}

miniworld:
  base: explore
  set: {env_steps: 200k, exploration.method: none, algorithm.final_learning_rate: 0}
  rows:
    four-rooms-helm_v2:
      set:
        env.id: &four_rooms MiniWorld-FourRooms-v0
        memory: &helm {method: helm_v2, image_encoder: "student:clip-vit-b-32", language_model: distilbert/distilgpt2, length: 16}
        precision: &lowered {encoder: auto, language_model: auto}
    four-rooms-gru: {set: {env.id: *four_rooms, memory.method: gru}}
    four-rooms-none: {set: {env.id: *four_rooms}}
    t-maze-helm_v2: {set: {env.id: &t_maze MiniWorld-TMaze-v0, memory: *helm, precision: *lowered}}
    t-maze-gru: {set: {env.id: *t_maze, memory.method: gru}}
    t-maze-none: {set: {env.id: *t_maze}}

lossy:
  base: quickstart
  rows:
    encoder-int8: {seeds: 1, set: {precision.encoder: int8}}
    language-bfloat16: {seeds: 1, set: {precision.language_model: bfloat16}}
    four-rooms: {seeds: 1, base: four-rooms}
    four-rooms-student:
      seeds: 1
      base: four-rooms
      set: {memory: {image_encoder: "student:clip-vit-b-32", image_size: null}, precision: {encoder: auto, policy: auto}}

city:
  base: city-small-clip
  score: {metric: coverage, episodes: 20}
  rows:
    travel_novelty: {}
    untrained-cnn:
      set: {exploration: {method: "benchmarks.evidence.ablations:UntrainedCnn", weighting: auto, image_encoder: null}}
    novelty:
      set: {algorithm: &explore {epochs: 3, final_learning_rate: null}, exploration.method: novelty}
    lse_ngu: {set: {algorithm: *explore, exploration: {method: lse_ngu, weighting: auto}}}
    lang_ngu: {set: {algorithm: *explore, exploration: {method: lang_ngu, weighting: auto, text_encoder: clip-vit-b-32}}}
    vis_ngu: {set: {algorithm: *explore, exploration: {method: vis_ngu, weighting: auto, encoder: patch_cnn}}}
    ground_truth_ngu:
      set: {algorithm: *explore, exploration: {method: ground_truth_ngu, weighting: auto, stride: 8, bin_size: 2.4375}}
    lse_ngu-teacher:
      seeds: 1
      set: {algorithm: *explore, exploration: {method: lse_ngu, weighting: auto, image_encoder: clip-vit-b-32}, precision.encoder: int8}
    r2d2:
      base: r2d2-doorkey
      seeds: 1
      set:
        env_steps: 300k
        env.id: helm_rllib/CitySmall-v1
        algorithm: {gamma: 0.97, batch_size: 32, replay_ratio: 2, replay_steps: 100k, epsilon: 0.4, epsilon_spread: 7}
        policy.encoder: patch_cnn
        exploration.method: travel_novelty
        precision: {encoder: auto, policy: auto}
    full-city: {seeds: 1, set: {env.id: helm_rllib/City-v1, env_steps: 360k}}  # one episode for each env
