# BabyAI's GoToLocal: go to the object that the mission names
env_steps: 1M
env: {id: BabyAI-GoToLocal-v0}
memory: {method: gru}
