"""One suite for both ways of serving."""

import contextlib
import uuid
from dataclasses import replace

import numpy as np
import pytest
import torch

from helm_rllib.agent.calibration import calibrate
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.errors import UserError
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.frozen.loading import load_image_encoder
from helm_rllib.frozen.sources import locate
from helm_rllib.memory.bridge import apply_bridge
from helm_rllib.serving import server as serving
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.serving.locating import locate_models
from helm_rllib.serving.protocol import PoolFullError, Request, Session, SessionLostError
from tests.frozen.test_language_models import full_attention
from tests.helpers import WALK, tiny
from tests.pool.streams import play, stream


@pytest.fixture(params=["in-process", "pool"])
def backend(request, spec):
    if request.param == "pool":
        return request.getfixturevalue("pool").address.connect(0)
    return in_process_backend("cpu", spec.experiment.resources.pool)


def test_the_fast_path_matches_plain_models(backend, spec, models):
    frames, _ = stream(0, steps=12)
    with contextlib.closing(spec.client(backend, uuid.uuid4().hex, 3)) as client:
        outputs = [client.step(list(now), [t] * 3, [0, 2]) for t, now in enumerate(frames)]
    encoder = load_image_encoder(locate(models.encoder), None, "float32", torch.device("cpu"))
    embeddings = torch.stack([encoder(torch.from_numpy(now)) for now in frames])
    statistics = {name: torch.tensor(array) for name, array in spec.statistics.items()}
    hidden = full_attention(models.gpt2, apply_bridge(embeddings, statistics), 4)
    expected = (hidden - statistics["history_mean"]) / statistics["history_std"]
    np.testing.assert_allclose([each.inputs["history"] for each in outputs], expected, atol=1e-3)
    np.testing.assert_allclose([each.bonus_embeddings for each in outputs], embeddings[:, [0, 2]], atol=1e-5)


def test_one_call_per_step_and_one_encoder_pass_per_distinct_frame(backend, spec):
    backend.describe(spec.models, 3)
    frames, steps = stream(uuid.uuid4().int)
    before = backend.counters()
    play(spec, backend, frames, steps)
    after = backend.counters()
    assert after["requests"] - before["requests"] == len(frames)
    assert after["encoded"] - before["encoded"] == len(np.unique(np.concatenate(frames), axis=0))
    assert (after["sessions"], after["slots"], after["models"]) == (0, 0, 2)


def test_a_model_that_cannot_load_is_a_plain_error(backend, spec):
    models = spec.models
    with pytest.raises(UserError, match=r"^cannot load the model"):
        backend.describe(replace(models, language_model=models.memory_encoder), 1)
    with pytest.raises(UserError, match="allows at most 12"):
        backend.describe(replace(models, length=13), 1)


def test_a_run_that_could_never_fit_is_refused_at_once(backend, spec):
    with pytest.raises(UserError, match=r"raise resources\.pool\.memory_gb"):
        backend.describe(spec.models, envs=10**9)


def test_a_tiny_cache_changes_nothing(spec):
    settings = spec.experiment.resources.pool
    small, large = (in_process_backend("cpu", settings.model_copy(update={"cache_mb": size})) for size in (0.001, 1))
    np.testing.assert_allclose(play(spec, small, *stream(1)), play(spec, large, *stream(1)), atol=1e-3)
    assert small.counters()["encoded"] > large.counters()["encoded"]


def test_calibration_repeats_by_seed_and_standardises_the_history(models):
    def fitted(seed):
        experiment = tiny(models, "helm_v2", env=WALK, seed=seed, memory__calibration_steps=2048)
        backend, frozen = in_process_backend("cpu", experiment.resources.pool), locate_models(experiment, {})
        blank = AgentSpec(experiment, inspect_task(experiment.env), frozen, backend.describe(frozen, 1))
        return calibrate(blank, backend, "x"), backend

    (first, backend), (again, _), (other, _) = fitted(0), fitted(0), fitted(1)
    assert all(np.array_equal(first.statistics[name], again.statistics[name]) for name in first.statistics)
    assert not np.array_equal(first.statistics["projection"], other.statistics["projection"])
    from tests.toy_envs import Walk

    frames = Walk.frames[np.random.default_rng(0).integers(6, size=(200, 3))]
    histories = play(first, backend, frames, np.arange(200)[:, None].repeat(3, 1) % 16).reshape(600, -1)
    assert abs(histories.mean()) < 0.2
    assert 0.7 < histories.std() < 1.3


def request_for(name, frames, steps):
    keys = [frame_key(frame) for frame in frames]
    return Request(name, steps, keys, [], dict(zip(keys, frames, strict=True)))


def server_with(limit=10**9):
    return serving.FrozenServer(torch.device("cpu"), limit, cache_bytes=10**5)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_neighbours_in_a_batch_change_nothing_and_a_faulty_one_harms_nobody(spec, precision):
    models = replace(spec.models, language_model=replace(spec.models.language_model, precision=precision))
    loud = spec.statistics | {"token_std": 100 * spec.statistics["token_std"]}
    alone, shared = server_with(), server_with()
    for server in (alone, shared):
        server.open(Session("mine", models, 3, spec.statistics), [])
    shared.open(Session("other", replace(models, length=9), 3, loud), [])
    for t, (mine, other) in enumerate(zip(zip(*stream(1), strict=True), zip(*stream(2), strict=True), strict=True)):
        stranger = [request_for("unknown", *other)] if t % 5 == 0 else []
        _, reply, *refusal = shared.step_all([request_for("other", *other), request_for("mine", *mine), *stranger])
        np.testing.assert_allclose(reply.history, alone.step_all([request_for("mine", *mine)])[0].history, atol=1e-3)
        assert [type(each) for each in refusal] == [SessionLostError] * len(stranger)


def test_a_full_server_refuses_until_a_client_leaves_or_idles(spec, monkeypatch):
    def session(name):
        return Session(name, spec.models, 300, spec.statistics)

    probe = server_with()
    probe.open(session("a"), [])
    server = server_with(limit=probe.counters()["bytes"] + 1000)
    server.open(session("a"), [])
    with pytest.raises(PoolFullError, match="no room for the histories of 300 envs"):
        server.open(session("b"), [])
    server.close("a")
    server.open(session("b"), [])
    monkeypatch.setattr(serving, "IDLE_SECONDS_WHEN_FULL", 0)
    server.open(session("c"), [])
    assert server.counters()["slots"] == 300


@pytest.mark.parametrize("kind", ["gpt2", "trxl"])
@pytest.mark.parametrize("lost_at", [1, 6, 22, 23, 24, 27, 44])  # the tiny GPT-2 rebuilds at steps 23 and 43
def test_a_lost_session_is_replayed_to_the_same_outputs(spec, models, kind, lost_at):
    backend = in_process_backend("cpu", spec.experiment.resources.pool)
    backend.can_lose_sessions = True
    if kind == "trxl":
        experiment = tiny(models, "helm_v2", env=WALK, memory__language_model=models.trxl)
        frozen = locate_models(experiment, {})
        spec = calibrate(AgentSpec(experiment, spec.task, frozen, backend.describe(frozen, 1)), backend, "x")
    interrupted = play(spec, backend, *stream(3), before={lost_at: lambda: backend.close("")})
    assert np.array_equal(interrupted, play(spec, backend, *stream(3)))
