#!/usr/bin/env bash
#SBATCH --job-name=helm-rllib
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Runs a sweep on a Ray cluster of the job's nodes. Five minutes before the time limit it saves and requeues itself.
# With the project's environment active (docs/deployment.md):
#   sbatch [--gpus-per-node=1] cluster/slurm.sbatch FILE DIR
set -euo pipefail

if (($# != 2)) || [[ -z ${SLURM_JOB_ID:-} ]]; then
  echo "usage: sbatch cluster/slurm.sbatch FILE DIR" >&2
  exit 2
fi
grid=$1
out=$2
start_seconds=${HELM_START_SECONDS:-600}
save_seconds=${HELM_SAVE_SECONDS:-180}
head=$SLURMD_NODENAME # the node that runs this script, and so the driver
port=6379

# The token stays out of command lines, which other users can read, and out of files.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 HF_HUB_DISABLE_TELEMETRY=1
unset RAY_ADDRESS

steps=()
interruption=

is_running() { kill -0 "$1" 2>/dev/null; }

pause() { sleep 0.2 || true; } # SLURM's signals reach sleep too

# end_process PID SECONDS: SIGTERM, then SIGKILL if it is still there after SECONDS.
end_process() {
  local deadline=$((SECONDS + $2))
  kill -TERM "$1" 2>/dev/null || return 0
  while is_running "$1" && ((SECONDS < deadline)); do pause; done
  if is_running "$1"; then kill -KILL "$1" 2>/dev/null || true; fi
}

end_ray() {
  local step
  for step in ${steps[@]+"${steps[@]}"}; do end_process "$step" 10; done
  steps=()
}

# start_ray NODE_COUNT SRUN_NODE_OPTION RAY_OPTION...
start_ray() {
  srun --nodes="$1" --ntasks="$1" "$2" --overlap --cpu-bind=none --export=ALL --kill-on-bad-exit=0 --wait=0 \
    ray start --block --disable-usage-stats --metrics-export-port=8080 "${@:3}" &
  steps+=("$!")
}

has_nodes() {
  RAY_ADDRESS=$head:$port timeout 60 python -c '
import sys, ray
ray.init()
sys.exit(sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]))' "$1" >/dev/null 2>&1
}

# The driver refuses a sweep that does not fit the nodes it finds, so it must find them all.
await_nodes() {
  local step deadline=$((SECONDS + start_seconds))
  until has_nodes "$1"; do
    leave_if_interrupted
    for step in "${steps[@]}"; do
      is_running "$step" || { echo "Ray ended while it was starting; its output is above" >&2 && exit 1; }
    done
    if ((SECONDS >= deadline)); then
      echo "Ray did not have $1 node(s) after $start_seconds s; raise HELM_START_SECONDS if they are slow" >&2
      exit 1
    fi
    pause
  done
}

# After SIGTERM the job was either cancelled, or preempted, and then SLURM requeues it by itself.
leave_if_interrupted() {
  [[ -n $interruption ]] || return 0
  end_ray
  if [[ $interruption == time-limit ]]; then
    echo "The time limit is near: requeueing job $SLURM_JOB_ID"
    scontrol requeue "$SLURM_JOB_ID"
  fi
  exit 130
}

has_begun() {
  if [[ $out == *://* ]]; then ((${SLURM_RESTART_COUNT:-0} > 0)); else [[ -f $out/sweep.json ]]; fi
}

trap end_ray EXIT
trap 'interruption=${interruption:-time-limit}' USR1
trap 'interruption=stop' TERM INT

start_ray 1 --nodelist="$head" --head --port="$port" --include-dashboard=false --temp-dir="/tmp/ray-$SLURM_JOB_ID"
await_nodes 1
if ((SLURM_JOB_NUM_NODES > 1)); then
  start_ray $((SLURM_JOB_NUM_NODES - 1)) --exclude="$head" --address="$head:$port"
  await_nodes "$SLURM_JOB_NUM_NODES"
fi
leave_if_interrupted

if has_begun; then arguments=(resume "$out"); else arguments=(sweep "$grid" --out "$out"); fi
echo "helm-rllib ${arguments[*]}"
RAY_ADDRESS=$head:$port helm-rllib "${arguments[@]}" &
driver=$!
while is_running "$driver" && [[ -z $interruption ]]; do pause; done
if is_running "$driver"; then end_process "$driver" "$save_seconds"; fi

status=0
wait "$driver" || status=$?
# Only a driver that a signal ended has work left: requeueing one that failed would fail for ever.
if ((status > 128)); then leave_if_interrupted; fi
exit "$status"
