# Memory Gym's MortarMayhemB-Grid, whose commands come as a vector beside the image
env_steps: 2M
env: {id: MortarMayhemB-Grid-v0, inputs: all, metrics: [commands_completed]}
memory: {method: gru}
