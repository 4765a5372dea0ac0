"""Ray's private names stand in two files, and each still exists upstream."""

import ast
import importlib
import inspect
import pkgutil
import re

import pytest

from tests.helpers import ROOT

HOMES = [ROOT / "helm_rllib/rllib/internals.py", ROOT / "helm_rllib/launch/ray_internals.py"]
RUNNER = "ray.rllib.env.single_agent_env_runner:SingleAgentEnvRunner"
# Each name, with code of Ray's that must still call or read it.
USED_BY = {
    "_env_runner_state_server": "ray.rllib.algorithms.impala.impala:IMPALA",
    "_setup_logdir": "ray.tune.trainable.trainable:Trainable.__init__",
    "_logdir": "ray.tune.trainable.trainable:Trainable",
    "_get_backend_config": "ray.rllib.core.learner.learner_group:LearnerGroup",
    "_TorchBackend": "ray.train.torch.config:TorchConfig",
    "_workers": "ray.rllib.core.learner.learner_group:LearnerGroup",
    "_worker_manager": "ray.rllib.env.env_runner_group:EnvRunnerGroup",
    "_dont_auto_sync_env_runner_states": "ray.rllib.algorithms.algorithm:Algorithm.step",
    "_make_modules_ddp_if_necessary": "ray.rllib.core.learner.torch.torch_learner:TorchLearner.build",
    "_weights_seq_no": "ray.rllib.core.learner.learner:Learner.get_state",
    "_no_metrics_reduce": "ray.rllib.core.learner.learner:Learner.update",
    "_forward": "ray.rllib.core.rl_module.rl_module:RLModule",
    "_forward_train": "ray.rllib.core.rl_module.rl_module:RLModule.forward_train",
    "_try_env_reset": RUNNER,
    "_env_to_module": RUNNER,
    "_ongoing_episodes_for_metrics": f"{RUNNER}.get_metrics",
    "_start_time": "ray.rllib.env.single_agent_episode:SingleAgentEpisode.get_duration_s",
    "_last_step_time": "ray.rllib.env.single_agent_episode:SingleAgentEpisode.get_duration_s",
    "_ray_params": "ray._private.node:Node",
    "_get_docker_cpus": "ray._private.utils:get_num_cpus",
    "_temp_dir": "ray._private.worker:init",
}
IN_PRIVATE_MODULES = [
    "ray._common.utils:get_system_memory",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER",
    "ray._private.node:Node.start_api_server",
    "ray._private.node:Node.start_monitor",
    "ray._private.node:Node.start_log_monitor",
    "ray._private.utils:get_dashboard_dependency_error",
    "ray._private.utils:_get_docker_cpus",
    "ray._private.utils:write_ray_address",
    "ray._private.worker:global_worker",
    "ray._private.worker:print_to_stdstream",
]
SOURCES = [path for folder in ("helm_rllib", "cluster", "tune") for path in sorted((ROOT / folder).rglob("*.py"))]


def is_private(name):
    return bool(re.fullmatch(r"_[A-Za-z]\w*", str(name)))


def private_members(tree):
    """Attributes, keywords, imports and what class bodies define. Also a name that is given to `patch.object`."""
    for node in ast.walk(tree):
        names = [getattr(node, "attr", None), isinstance(node, ast.keyword) and node.arg]
        names += [node.name] if isinstance(node, ast.alias) else []
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("patch.object"):
            names.append(node.args[1].value)
        for member in node.body if isinstance(node, ast.ClassDef) else []:
            names += [getattr(member, "name", None), *map(ast.unparse, getattr(member, "targets", []))]
        yield from filter(is_private, names)


@pytest.mark.parametrize(("name", "user"), USED_BY.items())
def test_ray_still_uses_the_name(name, user):
    assert re.search(rf"\b{name}\b", inspect.getsource(pkgutil.resolve_name(user)))


@pytest.mark.parametrize("name", IN_PRIVATE_MODULES)
def test_a_private_module_still_has_the_name(name):
    assert pkgutil.resolve_name(name) is not None


def test_the_table_lists_every_name_of_the_two_files():
    assert {name for home in HOMES for name in private_members(ast.parse(home.read_text()))} == set(USED_BY)


def test_no_other_file_reaches_into_ray():
    found = []
    for path in set(SOURCES) - set(HOMES):
        tree = ast.parse(text := path.read_text())
        found += [(path.name, name) for name in re.findall(r"\bray(?:\.\w+)*\._[a-z]\w*", text)]
        if not re.search(r"^\s*(import|from) ray\b|rllib\.internals", text, re.MULTILINE):
            continue
        for node in ast.walk(tree):
            is_foreign = isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
            if (is_foreign or isinstance(node, ast.keyword | ast.alias)) and is_private(own_name(node)):
                found.append((path.name, own_name(node)))
            if isinstance(node, ast.ClassDef) and "helm_rllib" in path.parts:
                module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
                bases = [base for base in getattr(module, node.name).__mro__ if base.__module__.startswith("ray.")]
                upstream = set(re.findall(r"(?:self\.|def )(_\w+)", "".join(map(inspect.getsource, bases))))
                found += [(path.name, name) for name in upstream & set(private_members(node))]
    assert found == []


def own_name(node):
    return getattr(node, "attr", None) or getattr(node, "arg", None) or getattr(node, "name", None)
