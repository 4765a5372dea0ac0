"""What `evaluate` and `report` print is of the run, the env and the checkpoint that they name."""

import csv
import json
import os
import shutil
from statistics import fmean

import pytest

import helm_rllib
from helm_rllib.agent import evaluation
from helm_rllib.storage.run_folder import RunFolder
from tests.helpers import COMMAND, record_of, results_of, rows_of

SIDE = "tests.odd_envs:Side"


def experiment(pays, env=None, **sections):
    return {
        "env": {"id": SIDE, "kwargs": {"pays": pays}, **(env or {})},
        "env_steps": 384,
        "algorithm": {"rollout_length": 16, "minibatches": 2},
        "resources": {"envs_per_runner": 8},
        "checkpoints": {"every_seconds": 0, "keep": 9},
        **sections,
    }


@pytest.fixture(scope="module")
def runs(local_ray, tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")

    def get(pays, **env):
        if not (folder / pays).exists():
            helm_rllib.train(experiment(pays, env), folder / pays)
        return folder / pays

    return get


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs("metrics", metrics=["patchy", "got"]), tmp_path / "run")


@pytest.fixture
def report(cli, tmp_path):
    def make(*arguments):
        result = cli("report", *arguments, "--out", tmp_path / "report", "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    return make


def edit(run, old, new):
    text = (run / "config.yaml").read_text()
    assert text.count(old) == 1
    (run / "config.yaml").write_text(text.replace(old, new))


def lines_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("pays", ["survival", "shortest path"])
def test_without_a_success_the_return_is_the_headline(pays, runs, report, cli, tmp_path):
    assert {row["success_rate"] for row in rows_of(runs(pays))} == {None}
    for options in ([], ["--evaluate", 9]):
        assert report(runs(pays), *options)["tables"][0]["metric"] == "task_return"
        assert "success" not in (tmp_path / "report/table.tex").read_text().lower()


def test_a_guess_is_labelled_and_can_be_withdrawn_after_training(run, report, cli):
    [table] = report(run, "--evaluate", 9)["tables"]
    assert table["metric"] == "success_rate" and any("guessed" in note for note in table["notes"])
    assert "guessed" in cli("evaluate", run).out
    edit(run, "has_success: null", "has_success: false")
    for options in ([], ["--evaluate", 9]):
        assert report(run, *options)["tables"][0]["metric"] == "task_return"


def test_a_tiny_return_keeps_its_digits(runs, cli, tmp_path):
    shown = cli("report", runs("tiny"), "--metric", "task_return", "--out", tmp_path / "report").out
    assert f"{rows_of(runs('tiny'))[-1]['task_return']:#.3g}" in shown


def test_the_envs_metrics_reach_evaluate_its_csv_file_and_the_report(run, cli, report, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shown = cli("evaluate", run, "--episodes", 40, "--checkpoint", 0, "--episodes-csv=~/e.csv", "--video=~/a.gif").out
    lines = lines_of(tmp_path / "e.csv")
    count = sum(line["patchy"] == "10.0" for line in lines)
    assert 0 < count < 40 == len(lines) and f"10 (in {count} of 40 episodes)" in shown and "0 env steps" in shown
    assert count == sum(line["success"] == "1" for line in lines) and (tmp_path / "a.gif").exists()
    env = helm_rllib.make_env(run / "config.yaml")
    for line in lines:
        env.reset(seed=int(line["env_seed"]))
        assert env.unwrapped.side == float(line["got.side"])
    for options in ([], ["--evaluate", 9]):
        assert report(run, "--metric", "got.=wood", *options)["runs"][0]["score"] == 2
    [row] = report(run, "--metric", "entropy")["runs"]
    assert (row["score"], row["scored_in"]) == (rows_of(run)[-1]["entropy"], "training")


def test_another_env_with_the_same_spaces_can_be_played(run, cli):
    settings = [
        "--set",
        "env.kwargs.pays=option",
        "--set",
        "env.reset_options.prize=4",
        "--set",
        "env.wrappers=[tests.odd_envs:Scaled]",
    ]
    assert json.loads(cli("evaluate", run, *settings, "--json").out)["task_return"] == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "memory.method=gru"], "keys of env alone"),
        (["--set", "env.kwarg.a=1"], "did you mean env.kwargs"),
        (["--set", "env.id=tests.odd_envs:Spaces", "--set", "env.kwargs={acts: box}"], "the agent's actions are"),
        (["--checkpoint", "100"], "it has 0, 128, 256, 384"),
        (["--checkpoint", "last"], "must be a number"),
        (["--episodes-csv", "metrics.jsonl"], "ends in .csv"),
    ],
)
def test_evaluate_refuses_by_name(run, cli, arguments, message):
    result = cli("evaluate", run, *arguments)
    assert (result.code, message in result.err) == (2, True), result.err


def test_an_env_with_a_global_generator_gives_the_same_number_twice(run, cli):
    arguments = ("evaluate", run, "--set", "env.kwargs.draws_from=random", "--checkpoint", 0, "--seed", 7, "--json")
    assert cli(*arguments).out == cli(*arguments).out


def test_a_kept_evaluation_counts_only_for_its_checkpoint_and_its_env(run, runs, report):
    assert report(run, "--evaluate", 9)["runs"][0]["scored_in"] == report(run)["runs"][0]["scored_in"] == "evaluation"
    newest = "checkpoints/step_0000000000384.safetensors"
    shutil.copy(runs("tiny") / newest, run / newest)
    assert report(run)["runs"][0]["scored_in"] == "training"
    report(run, "--evaluate", 9)
    edit(run, "pays: metrics", "pays: shortest path")
    assert "another env.kwargs" in report(run)["runs"][0]["left_out"]
    assert report(run, "--evaluate", 9, "--metric", "task_return")["runs"][0]["score"] <= -1


def test_an_edit_before_a_resume_is_warned_of_recorded_and_marked(run, runs, cli, report, warnings):
    edit(run, "env_steps: 384", "env_steps: 512")
    edit(run, "keep: 9", "keep: 8")
    assert cli("resume", run).code == 0 and not warnings and "edits" not in record_of(run)
    edit(run, "env_steps: 512", "env_steps: 640")
    edit(run, "seed: 0", "seed: 5")
    assert cli("resume", run).code == 0
    assert warnings[0].startswith("seed was 0 for the first 512 env steps")
    assert record_of(run)["edits"] == [{"env_steps": 512, "changes": {"seed": ["0", "5"]}}]
    [table] = report(run)["tables"]
    assert "edited_in_training=seed" in table["groups"][0]["group"]
    assert any("changed during training, in seed" in note for note in table["notes"])


def test_a_run_whose_last_row_is_cut_has_a_report(run, report):
    os.truncate(run / "metrics.jsonl", (run / "metrics.jsonl").stat().st_size - 5)
    [table] = report(run)["tables"]
    assert any("is lost" in note for note in table["notes"])
    assert report(run, "--evaluate", 9)["runs"][0]["scored_in"] == "evaluation"


def test_an_endless_env_has_a_report_and_evaluate_names_the_fix(runs, report, cli, monkeypatch, warnings):
    assert "no episode ended" in report(runs("endless"))["runs"][0]["left_out"]
    monkeypatch.setattr(evaluation, "MAX_EPISODE_STEPS", 20)
    assert "env.max_episode_steps" in cli("evaluate", runs("endless")).err and "max_episode_steps" in warnings[0]
    longer = cli("evaluate", runs("endless"), "--set", "env.max_episode_steps=30", "--episodes", 2, "--json")
    assert json.loads(longer.out)["episode_length"] == 30


def test_evaluations_during_training_change_nothing_and_are_reported(local_ray, models, cli, report, tmp_path):
    memory = {"method": "helm_v2", "image_encoder": models.encoder, "language_model": models.gpt2, "length": 4}
    plain = experiment("once", {"kwargs": {"draws_from": "numpy"}}, memory=memory | {"calibration_steps": 32})
    plain["resources"] |= {"pool": {"replicas": 0}, "device": "cpu"}
    watched = helm_rllib.train(plain | {"evaluation": {"every_steps": 200, "episodes": 7}}, tmp_path / "watched")
    assert results_of(watched) == results_of(helm_rllib.train(plain, tmp_path / "plain"))
    kept = [json.loads(line) for line in (watched / "evaluations.jsonl").read_text().splitlines()]
    assert [(each["env_steps"], each["episodes"]) for each in kept] == [(256, 7), (384, 7)]
    again = json.loads(cli("evaluate", watched, "--checkpoint", 256, "--episodes", 7, "--json").out)
    assert kept[0] == {key: again[key] for key in kept[0]}
    assert str(tmp_path / "report/curves-evaluation.png") in report(watched, "--label", f"{watched}==Ours")["files"]
    points = [line for line in lines_of(tmp_path / "report/curves.csv") if line["measured_in"] == "evaluation"]
    assert [(x["group"], int(x["env_steps"]), float(x["iqm"])) for x in points] == [
        ("'=Ours", each["env_steps"], each["success_rate"]) for each in kept
    ]


def test_each_training_episode_has_one_line_also_after_a_resume(local_ray, tmp_path):
    settings = experiment("metrics", {"metrics": ["patchy", "got"]}, logging={"episodes": True})
    run = helm_rllib.train(settings, tmp_path / "run")
    max((run / "checkpoints").iterdir()).unlink()
    RunFolder(run).update_record(status="interrupted")
    helm_rllib.resume(run)

    lines = RunFolder(run).episodes()
    assert [line["env_steps"] for line in lines] == [128] * 128 + [256] * 128 + [384] * 128
    assert {(x["task_return"], x["success"], x["patchy"]) for x in lines} == {(1, 1, 10), (0, 0, None)}
    for row in rows_of(run):
        own = [line for line in lines if line["env_steps"] == row["env_steps"]]
        for key in ("task_return", "episode_length", "got.side"):
            assert row[key] == pytest.approx(fmean(line[key] for line in own))


def test_episodes_are_logged_only_if_asked_for(runs):
    assert not (runs("once") / "episodes.jsonl").exists()


def test_a_model_that_a_job_uploaded_is_found_in_the_project(local_ray, models, cli, tmp_path, monkeypatch):
    upload = tmp_path / "ray/runtime_resources/working_dir_files/_ray_pkg_1"
    encoder = shutil.copytree(models.encoder, upload / "models/eyes")
    settings = experiment("once", {"id": "tests.odd_envs:Side"}, policy={"image_encoder": str(encoder)})
    settings["resources"] |= {"pool": {"replicas": 0}, "device": "cpu"}
    run = helm_rllib.train(settings, tmp_path / "run")
    project = upload.rename(tmp_path / "project")
    assert "the model models/eyes was uploaded with a job that has ended" in cli("evaluate", run).err
    monkeypatch.chdir(project)
    assert cli("evaluate", run, "--episodes", 2).code == 0


def test_a_project_with_its_model_and_its_env_can_be_renamed(local_ray, models, cli, tmp_path, spawn):
    project = tmp_path / "project"
    shutil.copytree(models.encoder, project / "encoder")
    (project / "moved_env.py").write_text("from tests.odd_envs import Side")
    settings = experiment("once", {"id": "moved_env:Side"}, policy={"image_encoder": "./encoder"})
    settings["resources"] |= {"pool": {"replicas": 0}, "device": "cpu"}
    (project / "a.yaml").write_text(json.dumps(settings))
    helm_rllib.train(project / "a.yaml", project / "runs/a")
    before = cli("evaluate", project / "runs/a", "--json").out
    run = project.rename(tmp_path / "renamed") / "runs/a"
    process = spawn([*COMMAND, "evaluate", run, "--json"])
    assert process.wait() == 0 and before.replace("/project/", "/renamed/") in process.log.read_text()
    assert json.loads(cli("report", run, "--out", tmp_path / "report", "--json").out)["runs"][0]["left_out"] is None
