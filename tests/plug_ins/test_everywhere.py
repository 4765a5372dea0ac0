"""A plug-in works wherever a built-in method does."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import helm_rllib
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.analysis.inspector.episode import play_episode
from helm_rllib.analysis.inspector.novelty import novelty_of
from helm_rllib.config.grids import load_grid
from tests.helpers import COMMAND, ROOT, SMALL, WALK, record_of, rows_of, tiny, write_experiment
from tests.training.combinations import check_a_gradient_step, experiment_for
from tests.training.test_batches import learner_of
from tests.training.test_bonuses import same

pytestmark = pytest.mark.usefixtures("local_ray")
CURIOSITY, MIN_GRU, PATCHES = "examples.curiosity:Curiosity", "examples.min_gru:MinGRU", "examples.patches:Patches"
SOUND = "tests.plug_ins.sound"


def test_each_example_is_short():
    assert [len(path.read_text().splitlines()) < 50 for path in ROOT.glob("examples/*.py")] == [True] * 3


@pytest.mark.parametrize("algorithm", SMALL)
def test_the_examples_learn_the_cue_task(models, trainer_for, tmp_path, algorithm):
    changes = {"policy__encoder": PATCHES, "policy__encoder_settings": {"side": 4}, "exploration__bonus_scale": 1e-3}
    changes |= {"memory__hidden_size": 32, "memory__skip_connection": False, "resources__envs_per_runner": 16}
    trainer = trainer_for(tiny(models, MIN_GRU, CURIOSITY, algorithm=algorithm, env_steps=10**5, **changes))
    rows = [trainer.iterate() for _ in range(8)]
    while rows[-1]["success_rate"] < 0.9 and len(rows) < 200:
        rows.append(trainer.iterate())
    assert rows[-1]["success_rate"] >= 0.9
    assert rows[-1]["forward_loss"] < rows[0]["forward_loss"] / 2


@pytest.mark.parametrize(
    ("algorithm", "exploration"), [("ppo", "vis_rnd"), ("impala", "etd"), ("r2d2", "ld"), ("ppo", "vis_ngu")]
)
def test_an_encoder_with_batch_statistics_in_the_policy_and_in_a_bonus(models, trainer_for, algorithm, exploration):
    changes = {"policy__encoder": f"{SOUND}:Normed", "exploration__encoder": f"{SOUND}:Normed"}
    experiment = experiment_for(models, None, algorithm, "gru", exploration, **changes)
    trainer = trainer_for(experiment)
    row = check_a_gradient_step(trainer, exploration)
    saved = trainer.checkpoint()
    assert saved.group("policy")["image.rest.0.num_batches_tracked"] == row["learner_updates"]  # and at no other time
    assert saved.group("policy")["image.rows"] > 6 * row["learner_updates"]  # the env has 6 distinct frames
    np.testing.assert_equal(trainer_for(experiment, saved).checkpoint().groups, saved.groups)


def test_a_bonus_reads_the_info_at_its_stride_and_the_inspector_agrees(models, trainer_for, tmp_path):
    changes = {"exploration__stride": 2, "exploration__gain": 3, "env__kwargs": {"lengths": [9]}}
    experiment = tiny(models, exploration=f"{SOUND}:Odometer", env=WALK, **changes)

    def expected(infos):
        places = [info["position"][0] for info in infos]
        return {t: 3 * abs(places[t] - places[t - 2]) for t in range(2, 10, 2)}

    trainer = trainer_for(experiment)
    [episode, *_] = trainer.algorithm.env_runner.sample()
    bonus = learner_of(trainer).reward_source([episode], 0).bonus
    assert bonus.tolist() == [expected(episode.get_infos()).get(t, 0) for t in range(1, 10)]
    run = TrainedRun(helm_rllib.train(experiment, tmp_path / "run"))
    episode = play_episode(run, helm_rllib.make_env(experiment), 0, 100)
    assert novelty_of(run, episode).bonus == expected(episode.infos)
    assert run.checkpoint.group("bonus")["steps"] == run.env_steps


def test_a_bonus_gets_the_embeddings_of_the_model_that_it_names(models, trainer_for):
    trainer = trainer_for(tiny(models, exploration=f"{SOUND}:FrozenNorm", env=WALK))
    [episode, *_] = trainer.algorithm.env_runner.sample()
    context = trainer._context
    cache = context.backend().store.encoder(context.spec.models.bonus_encoder)
    squares = np.square(cache.embed_all(episode.get_observations()["image"][1:])).sum(axis=1)
    np.testing.assert_allclose(learner_of(trainer).reward_source([episode], 0).bonus, squares, rtol=1e-5)


def test_a_grid_mixes_plug_ins_and_built_in_methods(tmp_path):
    (tmp_path / "grid.yaml").write_text(f"""
        base: doorkey-8x8
        grid:
          exploration.method: [e3b, "{CURIOSITY}"]
          exploration.width: [8, 16]
          exploration.ridge: [0.1, 1]
          policy.encoder: [small_cnn, "{PATCHES}"]
          policy.encoder_settings.side: [4, 7]
    """)
    trials = load_grid(tmp_path / "grid.yaml").trials
    assert len(trials) == (2 + 2) * (1 + 2)
    assert trials[-1].experiment.policy.encoder_settings == {"side": 7, "filters": 32}
    assert "exploration.ridge" not in trials[-1].settings
    back = helm_rllib.load_experiment(trials[-1].experiment, {"exploration.method": "e3b", "policy.encoder": "resnet"})
    assert (back.exploration, back.policy.encoder_settings) == (trials[0].experiment.exploration, {})


def test_show_prints_a_plug_ins_defaults_and_they_read_back(cli, tmp_path):
    (tmp_path / "shown.yaml").write_text(shown := cli("show", ROOT / "examples/plug-ins.yaml").out)
    assert ("  learning_rate: 0.001\n" in shown, "    filters: 32\n" in shown) == (True, True)
    assert cli("show", tmp_path / "shown.yaml").out == shown


@pytest.fixture
def project(models, tmp_path):
    """The examples under new names, in a folder that no process knows, with an experiment beside them."""
    (folder := tmp_path / "my project").mkdir()
    names = {}
    for name in (CURIOSITY, MIN_GRU, PATCHES):
        module, _, kind = name.removeprefix("examples.").partition(":")
        own = f"{module}_{abs(hash(tmp_path))}"
        shutil.copy(ROOT / f"examples/{module}.py", folder / f"{own}.py")
        names[name] = f"{own}:{kind}"
    file = write_experiment(folder / "e.yaml", tiny(models, MIN_GRU, CURIOSITY, WALK, policy__encoder=PATCHES))
    file.write_text(re.sub(r"examples\.\w+:\w+", lambda found: names[found[0]], file.read_text()))
    return folder


def test_remote_runners_and_learners_find_it_and_share_its_state(project, trainer_for):
    remote = {"env_runners": 1, "learners": 2, "cpus_per_runner": 0.25, "cpus_per_learner": 0.25}
    trainer = trainer_for(helm_rllib.load_experiment(project / "e.yaml", {"resources": remote}))
    check_a_gradient_step(trainer, CURIOSITY)
    first, second = trainer.on_learners(lambda learner: learner.export_arrays())
    assert all(same(first[group], second[group]) for group in first)
    group = trainer.algorithm.env_runner_group
    [state] = group.foreach_env_runner(lambda runner: runner.module.bonus.state_dict(), local_env_runner=False)
    assert same(state, first["bonus"])


def test_its_run_opens_from_elsewhere_and_report_never_imports_it(project, tmp_path):
    run = helm_rllib.train(project / "e.yaml", tmp_path / "run")
    assert {each["folder"] for each in record_of(run)["plug_ins"].values()} == {str(project)}
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("env_steps: 256", "env_steps: 500"))
    [source] = project.glob("min_gru*.py")
    source.write_text(source.read_text() + "# an edit\n")
    script = """if True:
        import helm_rllib
        from helm_rllib.cli.app import main
        for verb in ("inspect", "resume", "evaluate"):
            main([verb, "run"], standalone_mode=False)
        print("action", helm_rllib.load_agent("run").act(helm_rllib.make_env("run/config.yaml").reset()[0]))
    """
    result = subprocess.run([COMMAND[0], "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert re.search(r"task return .*action [012]", result.stdout, re.DOTALL), result.stderr
    assert result.stderr.count(f"the source of {source.stem}:MinGRU differs") == 2  # until `resume` records it
    assert [list(edit["changes"]) for edit in record_of(run)["edits"]] == [[f"source of {source.stem}:MinGRU"]]
    assert rows_of(run)[-1]["env_steps"] >= 500

    for file in project.glob("*.py"):
        file.write_text("raise SystemExit('imported')")
        shutil.copy(file, run)
    result = subprocess.run([*COMMAND, "report", "run", "--json"], cwd=tmp_path, capture_output=True, text=True)
    assert [each["left_out"] for each in json.loads(result.stdout)["runs"]] == [None]
