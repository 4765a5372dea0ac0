# Memory Gym's MortarMayhem, with MultiDiscrete actions: watch ten commands, and then follow them
env_steps: 2M
env: {id: MortarMayhem-v0, metrics: [commands_completed]}
memory: {method: gru, length: 128}
