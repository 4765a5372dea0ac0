# POPGym's RepeatFirstEasy, which has no image: name the first card's suit at every step
env_steps: 500k
env: {id: popgym-RepeatFirstEasy-v0}
memory: {method: gru, length: 64}
