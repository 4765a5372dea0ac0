# Atari's Pong, with sticky actions and the usual preprocessing: 84x84 grey, a skip of 4, a stack of 4
env_steps: 2.5M
env:
  id: ALE/Pong-v5
  kwargs: {frameskip: 1}
  wrappers:
    - gymnasium.wrappers:AtariPreprocessing
    - {id: "gymnasium.wrappers:FrameStackObservation", kwargs: {stack_size: 4}}
  has_success: false
algorithm: {reward_clip: 1, gae_lambda: 0.95}
