"""The deployment files, as far as they can be checked with no cluster, container engine or cloud account."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import psutil
import pytest
import yaml

import helm_rllib
from helm_rllib.config.grids import load_grid
from helm_rllib.launch import capacity
from helm_rllib.launch.demands import learner_demands, pool_demands, runner_demands, trial_demands
from tests.helpers import ROOT

SBATCH = ROOT / "cluster/slurm.sbatch"
AUTOSCALER = yaml.safe_load((ROOT / "cluster/autoscaler.yaml").read_text())
RAYJOB = yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())["spec"]
COMPOSE = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
DASHBOARD = json.loads((ROOT / "cluster/grafana-pool.json").read_text())


def missing(tool):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def start_options(command):
    """What Ray's own parser makes of a `ray start` line. Nothing is started."""
    from ray.scripts.scripts import start

    return start.make_context("start", shlex.split(command.partition("ray start ")[2])).params


def write_program(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("script", [SBATCH, ROOT / ".ci/run"], ids=lambda path: path.name)
def test_shellcheck_passes(script):
    if not shutil.which("shellcheck"):
        missing("shellcheck")
    result = subprocess.run(["shellcheck", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_autoscaler_config_fits_rays_schema():
    schema = metadata.distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    jsonschema.validate(AUTOSCALER, json.loads(schema.read_text()))
    assert AUTOSCALER["head_node_type"] in AUTOSCALER["available_node_types"]


def test_the_autoscaler_opens_no_port_and_wants_a_token():
    head, worker = (start_options(AUTOSCALER[f"{node}_start_ray_commands"][-1]) for node in ("head", "worker"))
    assert AUTOSCALER["auth_mode"] == "token"
    assert "security_group" not in AUTOSCALER["provider"]
    assert head["dashboard_host"] == "127.0.0.1"
    assert head["disable_usage_stats"] and worker["disable_usage_stats"]


def test_the_rayjob_stays_inside_the_cluster_and_wants_a_token():
    cluster = RAYJOB["rayClusterSpec"]
    head = cluster["headGroupSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == metadata.version("ray").split(".")[:2]
    assert head["serviceType"] == "ClusterIP" and not head.get("enableIngress")
    for group in [head, *cluster["workerGroupSpecs"]]:
        flags = (
            f"--{key}" if value == "true" else f"--{key}={value}" for key, value in group["rayStartParams"].items()
        )
        assert start_options(f"ray start {' '.join(flags)}")["disable_usage_stats"]
        assert group["template"]["spec"]["securityContext"]["runAsNonRoot"]
        assert not group["template"]["spec"].get("hostNetwork")


def largest_clusters():
    """Each file's nodes, by name, when it has scaled up in full."""
    aws = {
        f"{name}{number or ''}": kind["resources"]
        for name, kind in AUTOSCALER["available_node_types"].items()
        for number in range(kind.get("max_workers", 1))
    }
    kuberay = {"head": {}}
    for group in RAYJOB["rayClusterSpec"]["workerGroupSpecs"]:
        limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        cpus, gpus = group["rayStartParams"].get("num-cpus", limits["cpu"]), limits.get("nvidia.com/gpu", 0)
        shape = {"CPU": int(cpus), "GPU": int(gpus)}
        kuberay |= {f"{group['groupName']}{number}": shape for number in range(group["maxReplicas"])}
    return aws, kuberay


@pytest.mark.parametrize("learner", [{}, {"gpus_per_learner": 1}, {"gpus_per_learner": 1, "learners": 2}], ids=str)
def test_the_node_shapes_hold_each_shipped_sweep_with_its_pool_on_a_gpu(learner, one_trial_of_each_shape):
    for name, experiment in one_trial_of_each_shape:
        resources = experiment.resources.model_copy(update={"device": "cuda", **learner})
        changed = experiment.model_copy(update={"resources": resources})
        demands = trial_demands(changed) + pool_demands(changed, cluster_gpus=0)
        assert [capacity.fits(demands, nodes, "head") for nodes in largest_clusters()] == [True, True], name


@pytest.fixture(scope="module")
def one_trial_of_each_shape():
    """The two grids of thousands of trials vary no resource, and take long to resolve."""
    files = [file for file in ROOT.glob("tune/sweeps/*.yaml") if not file.name.startswith("p1-grid")]
    trials = {
        (file.name, trial.experiment.resources.model_dump_json()): trial.experiment
        for file in files
        for trial in load_grid(file).trials
    }
    return [(name, experiment) for (name, _), experiment in trials.items()]


def test_the_documented_gpu_learner_shares_one_gpu_with_the_pool_and_a_refusal_names_the_gpu_keys(monkeypatch):
    node = {"CPU": 16, "GPU": 1}
    monkeypatch.setattr(capacity.ray, "nodes", lambda: [{"NodeID": "one", "Resources": node, "Alive": True}])
    monkeypatch.setattr(capacity.ray, "cluster_resources", lambda: node)
    monkeypatch.setattr(capacity.ray, "get_runtime_context", lambda: SimpleNamespace(get_node_id=lambda: "one"))
    monkeypatch.setattr(capacity, "can_autoscale", lambda: False)
    [line] = re.findall(r".*--set resources.gpus_per_learner.*", (ROOT / "docs/algorithms.md").read_text())
    documented = dict(re.findall(r"--set (\S+)=(\S+)", line))

    def require(settings):
        experiment = helm_rllib.load_experiment("quickstart", settings)
        demands = learner_demands(experiment) + runner_demands(experiment) + pool_demands(experiment, 1)
        capacity.require_capacity(demands, "the run")

    require(documented)
    with pytest.raises(ValueError, match=r"1\.5 GPU.*a smaller gpus_per_learner or pool\.gpus"):
        require(documented | {"resources.gpus_per_learner": 1})


def test_the_rayjob_resumes_a_sweep_that_has_begun(tmp_path):
    write_program(tmp_path / "bin/helm-rllib", 'echo "$@"')
    # KubeRay puts the entrypoint in a shell line, `ray job submit` joins the words, and the head gives them to a shell.
    command = shlex.join(shlex.split(RAYJOB["entrypoint"].replace("/results", "results")))
    env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    def run():
        return subprocess.check_output(command, shell=True, cwd=tmp_path, env=env, text=True).strip()

    assert run() == "sweep /app/tune/sweeps/default.yaml --out results/sweep"
    (tmp_path / "results/sweep").mkdir(parents=True)
    (tmp_path / "results/sweep/sweep.json").touch()
    assert run() == "resume results/sweep"


@pytest.fixture
def compose_config():
    for program in (["docker", "compose"], ["docker-compose"]):
        status, version = subprocess.getstatusoutput(shlex.join([*program, "version", "--short"]))
        if status == 0 and not version.startswith("1."):
            command = [*program, "-f", ROOT / "docker/compose.yaml", "config"]
            break
    else:
        missing("Docker Compose 2 or newer")
    return lambda token: subprocess.run(
        command, env={**os.environ, "RAY_AUTH_TOKEN": token}, capture_output=True, text=True
    )


def test_compose_accepts_the_file(compose_config):
    result = compose_config("secret")
    assert result.returncode == 0, result.stderr
    services = yaml.safe_load(result.stdout)["services"]
    assert services.keys() == {"head", "worker", "tensorboard"}
    assert [services[node]["environment"]["RAY_AUTH_TOKEN"] for node in ("head", "worker")] == ["secret"] * 2
    build = services["head"]["build"]
    assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()


def test_compose_refuses_to_go_without_a_token(compose_config):
    result = compose_config("")
    assert result.returncode != 0 and "RAY_AUTH_TOKEN" in result.stderr


def test_compose_publishes_only_on_loopback():
    ports = [port for service in COMPOSE.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    assert not any("network_mode" in service for service in COMPOSE.values())
    for node in ("head", "worker"):
        assert COMPOSE[node]["environment"]["RAY_AUTH_MODE"] == "token"
        assert start_options(COMPOSE[node]["command"])["disable_usage_stats"]


def test_every_image_wants_a_token_and_drops_root():
    shared, *targets = (ROOT / "docker/Dockerfile").read_text().split("\nFROM ")[1:]
    assert [target.split("\n")[0] for target in targets] == ["installed AS cuda", "installed AS cpu"]
    for target in targets:
        assert re.findall(r"^USER (.*)", shared + target, re.MULTILINE)[-1] == "1000:1000"
        assert re.findall(r"RAY_AUTH_MODE=(\w+)", shared + target) == ["token"]
        assert re.findall(r"RAY_USAGE_STATS_ENABLED=(\w+)", shared + target) == ["0"]


def test_grafana_names_only_the_pools_metrics():
    from helm_rllib.pool import metrics

    defined = {f"ray_{metrics.PREFIX}{name}_total" for name in metrics._TOTALS}
    defined |= {f"ray_{metrics.PREFIX}{name}" for name in metrics._LEVELS}
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    queries += [variable["query"] for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
    assert len(queries) == 7
    for query in queries:
        words = set(re.findall(r"[a-z_]{2,}", query)) - {"sum", "by", "rate", "__rate_interval", "label_values"}
        assert words > {"replica"} and words - {"replica"} <= defined
        assert re.findall(r"rate\((\w+)", query) == re.findall(r"\w+_total", query)


FAKES = {
    "srun": 'echo "srun $*" >> calls; while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "scontrol": 'echo "scontrol $*" >> calls',
    "ray": """
        echo "ray $*" >> calls; echo "$RAY_AUTH_MODE $RAY_AUTH_TOKEN" >> tokens; echo $$ >> pids
        [[ -z $RAY_FAILS ]] || exit 1
        echo >> steps; exec sleep 60""",
    # The script's count of live nodes. One step starts the head, and one more all the workers.
    "python": "[[ -z $NODES_NEVER_JOIN ]] && (($(wc -l < steps) >= ($3 > 1 ? 2 : 1)))",
    "helm-rllib": """
        echo "helm-rllib $*" >> calls; echo "$RAY_AUTH_MODE $RAY_AUTH_TOKEN" >> tokens; echo $$ >> pids
        echo "$RAY_ADDRESS $(wc -l < steps)" > cluster
        if [[ $1 == sweep && $4 != *://* ]]; then mkdir "$4"; touch "$4/sweep.json"; fi
        [[ -z $DRIVER_STATUS ]] || exit "$DRIVER_STATUS"
        trap "${ON_TERM-sleep 0.3; echo saved >> calls; exit 130}" TERM
        touch training
        while true; do sleep 0.05; done""",
}


class FakeSlurm:
    """Runs the batch script among stand-ins, which note their calls in the folder."""

    def __init__(self, folder):
        self.folder, self.jobs = folder, []
        for name, body in FAKES.items():
            write_program(folder / "bin" / name, body)

    def run(self, out="my sweep", interrupt=None, **settings):
        for name in ("calls", "tokens", "pids", "steps"):
            (self.folder / name).write_text("")
        env = {"SLURM_JOB_ID": "77", "SLURM_JOB_NUM_NODES": "3", "SLURMD_NODENAME": "n1", **settings}
        env["PATH"] = f"{self.folder / 'bin'}:{os.environ['PATH']}"
        job = subprocess.Popen(["bash", SBATCH, "grid.yaml", out], cwd=self.folder, env=env, start_new_session=True)
        self.jobs.append(job)
        if interrupt:
            deadline = time.monotonic() + 30
            while not (self.folder / "training").exists():
                assert job.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
            job.send_signal(interrupt)
        status = job.wait(30)
        assert not [pid for pid in self.lines("pids") if psutil.pid_exists(int(pid))]
        return status

    def lines(self, name):
        return (self.folder / name).read_text().splitlines()

    def events(self):
        return [call for call in self.lines("calls") if not call.startswith(("srun ", "ray "))]


@pytest.fixture
def slurm(tmp_path):
    fake = FakeSlurm(tmp_path)
    yield fake
    for job in fake.jobs:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()


def test_slurm_saves_and_requeues_before_the_time_limit_then_resumes(slurm):
    assert slurm.run(interrupt=signal.SIGUSR1) == 130
    assert slurm.events() == ["helm-rllib sweep grid.yaml --out my sweep", "saved", "scontrol requeue 77"]
    assert slurm.run(SLURM_RESTART_COUNT="1", DRIVER_STATUS="0") == 0
    assert slurm.events() == ["helm-rllib resume my sweep"]


@pytest.mark.parametrize(
    ("out", "restarts", "command"), [("out", "1", "sweep"), ("s3://b/out", "0", "sweep"), ("s3://b/out", "1", "resume")]
)
def test_slurm_resumes_a_folder_by_its_contents_and_a_uri_by_the_restart_count(slurm, out, restarts, command):
    assert slurm.run(out, SLURM_RESTART_COUNT=restarts, DRIVER_STATUS="0") == 0
    assert [event.split()[1] for event in slurm.events()] == [command]


def test_slurm_starts_the_driver_on_a_whole_cluster_with_a_token_and_no_dashboard(slurm):
    assert slurm.run(DRIVER_STATUS="0") == 0
    head, workers = (call for call in slurm.lines("calls") if call.startswith("srun "))
    assert "--nodes=1 --ntasks=1 --nodelist=n1" in head and "--nodes=2 --ntasks=2 --exclude=n1" in workers
    assert start_options(head)["include_dashboard"] is False and start_options(head)["disable_usage_stats"]
    assert start_options(workers)["address"] == "n1:6379"
    assert slurm.lines("cluster")[0].split() == ["n1:6379", "2"]
    (token,) = set(slurm.lines("tokens"))
    assert re.fullmatch("token [0-9a-f]{64}", token) and token.split()[1] not in "".join(slurm.lines("calls"))


def test_slurm_runs_on_one_node(slurm):
    assert slurm.run(SLURM_JOB_NUM_NODES="1", DRIVER_STATUS="0") == 0
    assert slurm.lines("cluster")[0].split() == ["n1:6379", "1"]


def test_slurm_does_not_requeue_a_cancelled_job(slurm):
    assert slurm.run(interrupt=signal.SIGTERM) == 130
    assert slurm.events()[1:] == ["saved"]


def test_slurm_does_not_requeue_a_failed_sweep(slurm):
    assert slurm.run(interrupt=signal.SIGUSR1, ON_TERM="exit 1") == 1
    assert slurm.events()[1:] == []


def test_slurm_requeues_even_if_the_driver_hangs(slurm):
    assert slurm.run(interrupt=signal.SIGUSR1, ON_TERM="", HELM_SAVE_SECONDS="1") == 130
    assert slurm.events()[1:] == ["scontrol requeue 77"]


@pytest.mark.parametrize("trouble", [{"RAY_FAILS": "1"}, {"NODES_NEVER_JOIN": "1", "HELM_START_SECONDS": "1"}])
def test_slurm_gives_up_if_ray_does_not_start(slurm, trouble):
    assert slurm.run(**trouble) == 1
    assert slurm.events() == []
