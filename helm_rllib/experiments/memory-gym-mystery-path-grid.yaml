# Memory Gym's MysteryPath-Grid: find an invisible path, and remember where it was lost
env_steps: 2M
env: {id: MysteryPath-Grid-v0, metrics: [num_fails]}
memory: {method: gru}
