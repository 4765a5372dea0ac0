import csv
import json
import shutil
import subprocess
import sys

import pytest

from helm_rllib.analysis.report import exports, figures, findings, runs
from helm_rllib.analysis.report.curves import group_curves
from tests.analysis.made_up_runs import make_group, make_run
from tests.helpers import ROOT

GOOD, POOR = [0.99, 0.95, 0.97, 0.93, 0.6], [0.5, 0.48, 0.52, 0.46, 0.54]
DOOR = "MiniGrid-DoorKey-5x5-v0"


def found(folder, metric=None, threshold=0.9):
    return findings.findings_of(runs.find_runs([folder]), metric, threshold)


def result_of(folder, **options):
    return exports.as_json(found(folder, **options))


def test_the_command_writes_every_file_without_ray_or_torch(tmp_path):
    make_group(tmp_path / "runs/a", GOOD, memory__language_model="random:distilbert/distilgpt2")
    make_group(tmp_path / "runs/b", POOR, memory__method="lstm")
    command = [sys.executable, "-X", "importtime", "-m", "helm_rllib", "report", "runs", "--json"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert " ray\n" not in process.stderr
    assert " torch\n" not in process.stderr
    result = json.loads(process.stdout)
    [table] = result["tables"]
    assert [(each["group"], each["seeds"]) for each in table["groups"]] == [("memory=helm_v2", 5), ("memory=lstm", 5)]
    assert [each["iqm"]["value"] for each in table["groups"]] == pytest.approx([0.95, 0.5])
    [comparison] = table["comparisons"]
    assert (comparison["verdict"], comparison["p_corrected"]) == ("better", pytest.approx(2 / 252))
    starts = {".png": b"\x89PNG", ".pdf": b"%PDF", ".html": b"<!doctype", ".csv": (b"run,", b"task,"), ".tex": b"%"}
    assert len(files := [tmp_path / name for name in result["files"]]) == 10
    assert all(file.read_bytes().startswith(starts[file.suffix]) for file in files)
    for name in ("report.html", "seeds.csv", "table.tex"):
        text = (tmp_path / "report" / name).read_text()
        assert "distilgpt2 (random weights)" in text
        assert "dinov2-small (stand-in)" in text


def test_a_memory_on_pixels_has_no_stand_in_for_an_encoder():
    result = result_of(ROOT / "results/memory/helm-0")
    [group] = result["tables"][0]["groups"]
    assert group["models"] == ["distilbert/distilgpt2 (stand-in)", "facebook/dinov2-small (stand-in)"]


def test_training_scores_of_r2d2_are_not_called_a_lower_bound(tmp_path):
    shutil.copytree(ROOT / "results/city/r2d2-0", tmp_path / "run")
    evaluated = result_of(tmp_path, metric="coverage")
    (tmp_path / "run/evaluation.json").unlink()
    trained = result_of(tmp_path, metric="coverage")
    high, low = (each["tables"][0]["groups"][0]["iqm"]["value"] for each in (trained, evaluated))
    assert high > 2 * low
    assert any("higher or lower" in note for note in trained["notes"])


def test_groups_are_named_by_what_tells_them_apart(tmp_path):
    make_run(tmp_path / "a", 0.9, memory__length=8)
    make_run(tmp_path / "b", 0.8, memory__length=32)
    make_run(tmp_path / "c", 0.8, seed=1, memory__length=32, checkpoints__keep=9)
    make_run(tmp_path / "d", 0.7, memory__method="none")
    assert [(each["group"], each["seeds"]) for each in result_of(tmp_path)["tables"][0]["groups"]] == [
        ("memory=helm_v2, memory.length=8", 1),
        ("memory=helm_v2, memory.length=32", 2),
        ("memory=none", 1),
    ]


def test_other_weights_of_the_same_name_are_another_group(tmp_path):
    _, record = (run / "run.json" for run in make_group(tmp_path, [0.9, 0.1]))
    record.write_text(record.read_text().replace("abc", "def"))
    first, second = result_of(tmp_path)["tables"][0]["groups"]
    assert first["group"] != second["group"]


def test_a_run_that_failed_before_its_models_loaded_counts_against_its_group(tmp_path):
    make_group(tmp_path / "good", [0.9, 0.7])
    failed = make_run(tmp_path / "early", 0.0, seed=2)
    (failed / "run.json").write_text(json.dumps({"format_version": 1, "status": "failed"}))
    (failed / "metrics.jsonl").unlink()
    [group] = result_of(tmp_path)["tables"][0]["groups"]
    assert (group["group"], group["seeds"], group["left_out"]) == ("memory=helm_v2, exploration=lse_ngu", 2, 1)


@pytest.mark.parametrize(
    ("seeds", "groups", "verdict"),
    [(3, 2, "too few seeds"), (4, 2, "better"), (4, 3, "too few seeds"), (5, 3, "better")],
)
def test_a_verdict_needs_seeds_enough_for_all_comparisons(tmp_path, seeds, groups, verdict):
    for length in range(1, 1 + groups):
        make_group(tmp_path / str(length), [length / 4 + n / 100 for n in range(seeds)], memory__length=length)
    [table] = result_of(tmp_path)["tables"]
    assert {each["verdict"] for each in table["comparisons"]} == {verdict}
    assert any("to conclude anything" in note for note in table["notes"]) == (verdict != "better")


def test_no_run_is_dropped_or_averaged_in_unnamed(tmp_path):
    good = make_group(tmp_path / "good", [0.9, 0.7])
    shutil.copytree(good[0], tmp_path / "z copy")
    make_run(tmp_path / "z again", 0.1, seed=1)
    make_run(tmp_path / "failed", 0.0, seed=2, status="failed")
    make_run(tmp_path / "running", 0.0, seed=3, status="running", curve=[0.1])
    make_run(tmp_path / "short", 0.0, seed=4, curve=[0.1, 0.1])
    for seed, name in enumerate(("run.json", "config.yaml", "metrics.jsonl"), start=5):
        (make_run(tmp_path / f"bad {name}", 0.0, seed) / name).write_text("{[\n")
    (make_run(tmp_path / "no record", 0.0, 8) / "run.json").unlink()
    make_run(tmp_path / "words", 0.0, 9, row={"success_rate": "high"})
    (tmp_path / "sweep.json").write_text(json.dumps({"format_version": 1, "trials": [{"name": "waiting"}]}))
    (tmp_path / "loop").symlink_to(tmp_path)
    result = result_of(tmp_path)
    [group] = result["tables"][0]["groups"]
    assert (group["iqm"]["value"], group["seeds"], group["left_out"]) == (pytest.approx(0.8), 2, 5)
    why = {run["run"].removeprefix(f"{tmp_path}/"): run["left_out"] for run in result["runs"] if run["score"] is None}
    assert len(why) == len(result["runs"]) - 2 == 11
    assert all(why.values())
    assert "the same results" in why["z copy"]
    assert "OTHER results" in why["z again"]
    assert why["short"] == "unfinished at 200 of 1,000 env steps"


def test_a_folder_that_is_given_twice_counts_once(tmp_path):
    first, _ = make_group(tmp_path, [0.9, 0.7])
    assert len(runs.find_runs([first, tmp_path, first])) == 2


def test_steps_to_a_threshold_count_the_seeds_that_never_got_there(tmp_path):
    make_run(tmp_path / "0", 0, 0, curve=[0.1, 0.95] + [1.0] * 8)
    make_run(tmp_path / "1", 0, 1, curve=[0.1] * 6 + [0.9] * 4)
    make_run(
        tmp_path / "2", 0, 2, curve=[1.0] * 10, row={"episodes": 5}
    )  # the first episodes to end are the lucky ones
    [group] = result_of(tmp_path)["tables"][0]["groups"]
    assert (group["median_steps_to_threshold"], group["reached_threshold"]) == (700, 2)
    assert result_of(tmp_path, threshold=0.95)["tables"][0]["groups"][0]["median_steps_to_threshold"] is None


def test_a_seed_whose_episodes_all_timed_out_scores_zero(tmp_path):
    make_run(tmp_path / "0", 1.0)
    make_run(tmp_path / "1", 0, 1, curve=[None] * 10)
    [table] = found(tmp_path).tables
    assert table.rows[0].iqm.value == 0.5
    points, curves = group_curves(table.rows[0], table.scoring, "env_steps")
    assert (points[[0, -1]].tolist(), curves[:, [0, -1]].tolist()) == ([100, 1000], [[0.1, 1], [0, 0]])


def test_success_is_drawn_on_its_whole_range_and_long_titles_are_broken(tmp_path):
    make_group(tmp_path / "a", [0.27, 0.28])
    make_group(tmp_path / "b", [0.29, 0.28], memory__method="none")
    [axes] = figures._figure(found(tmp_path), "scores").axes
    assert axes.get_xlim() == pytest.approx((0, 1), abs=0.05)
    assert rb"\shortstack[r]{Median env steps \\ to 90\% success}" in exports.as_latex(found(tmp_path))


def test_only_groups_that_are_on_every_task_are_pooled(tmp_path):
    make_group(tmp_path / "a", [0.2, 0.4])
    make_group(tmp_path / "b", [0.6, 1.0], env__id=DOOR, algorithm__learning_rate=1e-4)
    make_group(tmp_path / "c", [1.0, 1.0], env__id=DOOR, memory__method="none")
    result = result_of(tmp_path)
    across, *tasks = result["tables"]
    assert [table["task"] for table in tasks] == [DOOR, "MiniGrid-MemoryS11-v0"]
    assert [(each["group"], each["iqm"]["value"]) for each in across["groups"]] == [("memory=helm_v2", 0.5)]
    assert "memory=none" in result["notes"][-1]


def test_users_text_stays_text(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    names = ["<b>", "=1+1", "a_b%", "$\\frac$\n\x1b[2J", '@x,"y']
    for name in names:
        make_run(tmp_path / name, 0.5, env__kwargs={"label": name})
    result = cli("report", *names)
    assert result.code == 0
    assert "\x1b" not in result.out
    with open("report/seeds.csv", newline="") as file:
        assert [row["run"] for row in csv.DictReader(file)] == ["<b>", "'=1+1", "a_b%", names[3], "'@x,\"y"]
    assert "<b>" not in (tmp_path / "report/report.html").read_text()
    latex = (tmp_path / "report/table.tex").read_text()
    assert all(text in latex for text in (r"a\_b\%", r"\textless{}b\textgreater{}", r"\$\textbackslash{}"))


def test_evaluations_are_kept_and_never_mixed_with_training(run_copy, cli, tmp_path):
    def scored(*options):
        result = cli("report", tmp_path, "--out", tmp_path / "out", "--json", *options)
        return [(run["scored_in"], run["score"]) for run in json.loads(result.out)["runs"]]

    expected = json.loads(cli("evaluate", run_copy, "--episodes", 7, "--json").out)["task_return"]
    assert scored("--evaluate", 7, "--metric", "task-return") == [("evaluation", expected)]
    shutil.rmtree(run_copy / "checkpoints")
    assert scored("--evaluate", 7) == [("evaluation", expected)]
    make_run(tmp_path / "other", 0.5)
    assert {source for source, _ in scored()} == {"training"}


def test_an_evaluation_of_an_earlier_checkpoint_is_not_used(tmp_path):
    kept = {"env_steps": 500, "episodes": 9, "task_return": 1.0, "success_rate": 1.0}
    (make_run(tmp_path / "a", 0.5) / "evaluation.json").write_text(json.dumps(kept))
    assert result_of(tmp_path)["runs"][0]["score"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "is not a folder"),
        (["mine"], "holds no run"),
        (["s3://bucket/x"], "copy the sweep here"),
        (["failed"], "helm-rllib resume"),
        (["run", "--threshold", 90], "such as 0.9"),
        (["run", "--threshold", "nan"], "such as 0.9"),
        (["run", "--metric", "sucess_rate"], "success_rate"),
        (["run", "--metric", "coverage"], "give --metric success_rate"),
        (["run", "--out", "mine"], "no part of a report"),
        (["run", "--out", "mine/table.tex/x"], "choose another --out"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(tmp_path, monkeypatch, cli, arguments, message):
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "run", 0.5)
    make_run(tmp_path / "failed", 0.5, status="failed")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/table.tex").write_text("mine")
    result = cli("report", *arguments)
    assert (result.code, message in result.err) == (2, True), result.err
    assert (tmp_path / "mine/table.tex").read_text() == "mine"
    assert not (tmp_path / "report").exists()


def test_labels_rename_a_part_a_group_or_a_task_and_never_merge_two(tmp_path):
    def names(*labels):
        [table] = findings.findings_of(runs.find_runs([tmp_path]), None, 0.9, labels).tables
        return [table.task, *(row.label for row in table.rows)]

    make_run(tmp_path / "a", 0.9, memory__length=8)
    make_run(tmp_path / "b", 0.8, memory__length=32)
    make_run(tmp_path / "c", 0.7, memory__method="none")
    assert names("helm_v2=HELMv2", "memory.length=8=M=8", "memory=none=PPO", "MiniGrid-MemoryS11-v0=Memory") == [
        "Memory",
        "HELMv2, M=8",
        "HELMv2, memory.length=32",
        "PPO",
    ]
    for label, message in (("lstm=LSTM", "the names are"), (f"{tmp_path}=All", "give each its own")):
        with pytest.raises(ValueError, match=message):
            names(label)


def test_one_seed_that_was_paid_on_the_way_withdraws_the_guess_of_all(tmp_path):
    make_run(tmp_path / "a", 1.0, row={"has_success": True, "success_is_guessed": True})
    make_run(tmp_path / "b", 0.5, seed=1, row={"has_success": False, "success_rate": None})
    assert result_of(tmp_path)["tables"][0]["metric"] == "task_return"


def test_runs_with_different_sources_of_a_plug_in_are_noted(tmp_path):
    for seed, run in enumerate(make_group(tmp_path, [0.5, 0.6])):
        record = json.loads((run / "run.json").read_text()) | {"plug_ins": {"a:B": {"sha256": str(seed)}}}
        (run / "run.json").write_text(json.dumps(record))
    assert any("source of a:B differs" in note for note in result_of(tmp_path)["tables"][0]["notes"])
