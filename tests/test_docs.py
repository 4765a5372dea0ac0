"""The manual's examples run, at small sizes. Its other commands are parsed, and their experiments are loaded."""

import re
import shlex
import shutil
import sys

import gymnasium
import pytest
import typer

from docs import commands, keys
from helm_rllib import load_experiment
from helm_rllib.cli.app import app
from helm_rllib.cli.options import experiment_from
from helm_rllib.config.schema import MODEL_KEYS
from helm_rllib.training import api
from tests.helpers import ROOT, record_of

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("helm-rllib ")]


@pytest.fixture
def follow(models, local_ray, cli, tmp_path, monkeypatch):
    """Do what a page says, in an empty folder, with tiny models and 256 steps. It gives each verb's last output."""
    tiny = {"image_encoder": models.encoder, "language_model": models.gpt2, "text_encoder": models.clip}

    def small(experiment, *arguments, train=api.train, **options):
        data = experiment.model_dump()
        for section, key in MODEL_KEYS:
            if data[section].get(key) and not data[section][key].startswith(str(tmp_path)):
                data[section][key] = tiny[key]
        if "language_model" in data["memory"]:
            data["memory"] |= {"calibration_steps": 16}
        data["memory"] |= {"length": 4} if "length" in data["memory"] else {}
        data["algorithm"] |= {"rollout_length": 16, "minibatches": 2}
        data["env"] |= {"max_episode_steps": 8}
        resources = {"envs_per_runner": 4, "pool": {"replicas": 0, "threads": 1}}
        return train(
            load_experiment(experiment, data | {"env_steps": 256, "resources": resources}), *arguments, **options
        )

    def run(page, replacements=None, skip=()):
        outputs = {}
        for language, text in BLOCK.findall(PAGES[page].read_text()):
            for old, new in (replacements or {}).items():
                text = text.replace(old, new)
            if name := re.match(r"# (\w+\.(?:py|yaml))\n", text):
                (tmp_path / name[1]).write_text(text)
            elif language == "python":
                exec(text, {})
            for command in commands_in(text):
                if not set(command) & set(skip):
                    result = cli(*command)
                    assert result.code == 0, (command, result.err)
                    outputs[command[0]] = result.out
        return outputs

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "train", small)
    yield run
    gymnasium.registry.pop("Lamp-v0", None)  # the other new ids stay: a suite registers its own only once
    for module in ("lamp", "far"):
        sys.modules.pop(module, None)


def test_the_tutorial_and_its_extensions(follow, models, tmp_path):
    small = {"timm/resnet18.a1_in1k": models.encoder, "distilbert/distilgpt2": models.gpt2, "[0, 1, 2, 3]": "[0]"}
    outputs = follow("tutorial.md", small | {"4k": "256"})
    assert re.search(r"memory=none +1 +0\.\d+", outputs["report"])
    assert "200 fresh episodes" in outputs["report"]
    assert (tmp_path / "inspect.html").exists()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    follow("extending.md", small)
    assert record_of(tmp_path / "runs/my-encoder")["models"]["memory_encoder"]["width"] == 48
    assert [len(record_of(tmp_path / f"runs/{name}")["plug_ins"]) for name in ("plug-ins", "far")] == [3, 1]


def test_the_readme_and_the_analysis(follow, tmp_path):
    shutil.copytree(ROOT / "tune", tmp_path / "tune")
    changes = {"200": "4", "default.yaml": "default.yaml --dry-run", "> mine.yaml": ""}
    outputs = follow("README.md", changes, skip=("probe", "doctor"))  # they download the real models
    assert "memory=lstm" in outputs["report"]
    assert "Wiped at step 2" in follow("analysis.md", changes)["inspect"]


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_link_holds(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = PAGES[page].read_text()
    inline = "\n".join(re.findall(r"`(helm-rllib [a-z]+ [^`…]+)`", text))
    for verb, *arguments in commands_in(f"{text}\n{inline}".replace("seed=S", "seed=0").replace(" > ", " # ")):
        command = typer.main.get_command(app).commands[verb]
        values = command.make_parser(command.context_class(command)).parse_args(arguments)[0]
        if isinstance(name := values.get("experiment"), str) and not name.endswith((".yaml", "FILE", "NAME")):
            experiment_from(name, values.get("assignments"))
    assert all((ROOT / path).exists() for path in re.findall(r"\btune/sweeps/[\w-]+\.yaml", text))
    for module in re.findall(r"python -m (benchmarks[a-z_.]*[a-z])\b(?!\.)", text):
        assert list(ROOT.glob(module.replace(".", "/") + "*")), module
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        target = PAGES[page].parent / (file or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_page_of_keys_is_that_of_the_schema():
    assert PAGES["keys.md"].read_text() == keys.page(), "run python docs/keys.py"


def test_the_page_of_commands_is_that_of_the_code():
    assert PAGES["commands.md"].read_text() == commands.page(), "run python docs/commands.py"


def test_the_site_lists_every_page():
    listed = re.findall(r": ([\w-]+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(PAGES.keys() - {"README.md"})
