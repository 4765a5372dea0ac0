# From the repository's root (docs/deployment.md):
#   docker build -f docker/Dockerfile --target cpu -t helm-rllib:cpu .
#   docker build -f docker/Dockerfile --target cuda -t helm-rllib:cuda .
# Both targets share one Python, since the nodes of a Ray cluster must have the same.
FROM python:3.11-slim-bookworm AS installed

# Mesa's EGL renders MiniWorld with no display. numba's loops share torch's threads through libgomp.
# KubeRay's and Compose's health checks call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libegl1 libgl1 libglu1-mesa libfreetype6 libegl-mesa0 libgl1-mesa-dri libgomp1 wget \
    && rm -rf /var/lib/apt/lists/*

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# The dependencies come before the code, so that a change to the code does not download them again.
# TORCH_INDEX is an extra package index with another build of torch, such as the one without CUDA.
ARG TORCH_INDEX=""
COPY pyproject.toml /src/
RUN python -c 'import tomllib; print(*tomllib.load(open("/src/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
        > /src/requirements.txt \
    && if [ -n "$TORCH_INDEX" ]; then PIP_EXTRA_INDEX_URL="$TORCH_INDEX" pip install torch torchvision; fi \
    && pip install --requirement /src/requirements.txt

COPY README.md /src/
COPY helm_rllib /src/helm_rllib
RUN pip install --no-deps /src

# A named volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 --user-group helm \
    && install -d -o helm -g helm /app /results /home/helm/.cache /home/helm/.cache/huggingface
COPY --chown=helm:helm tune /app/tune
WORKDIR /app
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 HF_HUB_DISABLE_TELEMETRY=1 PYGLET_HEADLESS=true PYTHONUNBUFFERED=1
USER 1000:1000
CMD ["helm-rllib", "--help"]


# torch's wheels bring the CUDA libraries, and NVIDIA's container runtime mounts the host's driver.
FROM installed AS cuda
USER root
# Triton, which torch runs some CUDA kernels with, compiles its launchers on first use.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
USER 1000:1000
RUN python -c 'import sys, torch; sys.exit(None if torch.version.cuda else "this torch has no CUDA; change TORCH_INDEX")'
# GKE mounts the driver there, and does not tell the loader.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64


FROM installed AS cpu
