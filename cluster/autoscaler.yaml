# A Ray cluster on AWS: a head for the driver, CPU nodes for trials and env runners, GPU nodes for the pool and for learners.
# Set ImageId, then run from the repository's root (docs/deployment.md):
#   RAY_USAGE_STATS_ENABLED=0 ray up cluster/autoscaler.yaml
cluster_name: helm-rllib
auth_mode: token  # `ray up` copies this machine's token to every node
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # a stopped node's disk is still billed

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # keeps trials away from the driver
    node_config:
      InstanceType: m6i.xlarge
      # The region's "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)". Every node needs the same Python.
      ImageId: &image ami-REPLACE-ME
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  runners:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: c6i.4xlarge
      ImageId: *image
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  pool:
    min_workers: 0  # so a sweep must ask for a GPU: resources.device: cuda
    max_workers: 2
    resources: {CPU: 0, GPU: 1}  # pool replicas take no CPU, and no trial keeps this node from being released
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  learners:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 8, GPU: 1}  # with resources.gpus_per_learner, a learner needs a CPU and a GPU on one node
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}

# Not the whole checkout: Ray hashes every file of a mount, even those that it is told not to copy.
file_mounts:
  ~/helm-rllib/pyproject.toml: ./pyproject.toml
  ~/helm-rllib/README.md: ./README.md
  ~/helm-rllib/helm_rllib: ./helm_rllib
  ~/helm-rllib/tune: ./tune
rsync_exclude: ["**/__pycache__"]

setup_commands:
  # A new node's own updates hold apt's locks for a while.
  - for try in $(seq 30); do sudo apt-get update -qq && break; sleep 10; done
  - >-
    sudo DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=600
    python3-venv libegl1 libgl1 libglu1-mesa libfreetype6 libegl-mesa0 libgl1-mesa-dri
  - test -x ~/venv/bin/pip || /usr/bin/python3 -m venv ~/venv
  - ~/venv/bin/pip install --quiet ~/helm-rllib
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
head_setup_commands:
  - ~/venv/bin/pip install --quiet boto3

# A second `ray up` runs these again, on nodes where Ray is already running.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_ENABLED=0 HF_HUB_DISABLE_TELEMETRY=1
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_ENABLED=0 HF_HUB_DISABLE_TELEMETRY=1
    ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080 --disable-usage-stats
