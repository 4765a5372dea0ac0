# Crafter, with its achievements as metrics
env_steps: 1M
env: {id: "crafter:Env", metrics: [achievements], has_success: false}
memory: {method: gru}
logging: {episodes: true}  # its score is over all of them
