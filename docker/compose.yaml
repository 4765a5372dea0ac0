# A Ray head, a worker and TensorBoard on one machine (docs/deployment.md):
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker/compose.yaml up --build --detach
name: helm-rllib

x-ray-node: &ray-node
  image: helm-rllib:cpu
  init: true
  shm_size: 2gb  # Ray's object store
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    RAY_USAGE_STATS_ENABLED: "0"

services:
  head:
    <<: *ray-node
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    # No CPUs, or Ray would count the machine's twice. A published port cannot reach the container's loopback.
    command: >-
      ray start --block --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
      --object-store-memory=1000000000 --metrics-export-port=8080 --disable-usage-stats
    ports:
      - 127.0.0.1:8265:8265
    volumes:
      - results:/results
      - models:/home/helm/.cache/huggingface
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8265/api/gcs_healthz"]
      interval: 5s
      start_period: 2m

  worker:
    <<: *ray-node
    pull_policy: never  # the head's build makes the image
    command: >-
      ray start --block --address=head:6379
      --object-store-memory=1000000000 --metrics-export-port=8080 --disable-usage-stats
    volumes:
      - models:/home/helm/.cache/huggingface
    depends_on:
      head: {condition: service_healthy}

  tensorboard:
    image: helm-rllib:cpu
    pull_policy: never
    init: true
    command: tensorboard --logdir=/results --host=0.0.0.0 --port=6006
    ports:
      - 127.0.0.1:6006:6006
    volumes:
      - results:/results:ro
    depends_on: [head]

volumes:
  results:
  models:
