import math

import numpy as np
import pytest
import torch

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.goals import word_codes
from helm_rllib.envs.making import build_env
from helm_rllib.errors import UserError
from helm_rllib.exploration.episodic_memory import EpisodicMemory, OneHotMemory
from helm_rllib.exploration.ld import WORD_CLASSES, word_classes
from helm_rllib.exploration.ngu import CONTROLLABLE_ADAM, lifelong_factor
from helm_rllib.exploration.shuffled_ld import ShuffledCaptions, interval_bounds
from helm_rllib.networks.cnn import HelmSmallCNN, SmallCNN
from helm_rllib.networks.moments import RunningMoments, sums_of
from helm_rllib.specs import Entry
from tests.exploration.bonuses import bonus_of, shades, single_steps


def visits(env_id, count):
    env, generator = build_env(EnvSettings(id=env_id, max_episode_steps=30)), np.random.default_rng(0)
    frames, captions = [], []
    for seed in range(count // 30):
        env.reset(seed=seed)
        for action in generator.integers(3, size=30):
            observation, _, terminated, _, info = env.step(action)
            frames.append(observation["image"])
            captions.append(info["caption"])
            if terminated:
                break
    return frames, captions


def transitions(frames, captions):
    return single_steps(frames, frames, captions=captions)


@pytest.mark.parametrize("method", ["vis_rnd", "lang_rnd", "ld", "s_ld"])
def test_the_error_falls_on_familiar_states_and_stays_high_on_new_ones(method):
    (frames, captions), elsewhere = visits("MiniGrid-DoorKey-5x5-v0", 60), visits("MiniGrid-KeyCorridorS3R3-v0", 120)
    steps, split = transitions(frames + elsewhere[0], captions + elsewhere[1]), len(frames)
    settings = {} if method == "lang_rnd" else {"encoder": "helm_small_cnn"}
    network = bonus_of(method.removeprefix("s_"), 56, 7, **settings).lifelong
    if method == "vis_rnd":
        network.pixels.add(sums_of(steps.frames[steps.after]))
    if method == "s_ld":
        torch.manual_seed(0)
        shuffled = ShuffledCaptions(HelmSmallCNN(None, Entry("image", (56, 56, 3))), *steps.captions.shape)
        shuffled.fit(
            steps.frames,
            steps.after.numpy(),
            steps.captions.numpy(),
            steps.caption.numpy(),
            np.arange(len(steps.captions)),
        )
        steps = shuffled.relabel(steps)
    familiar, new = steps.subset(torch.arange(split)), steps.subset(torch.arange(split, len(steps)))
    optimiser, first = torch.optim.Adam(network.parameters(), 6e-3), float(network(familiar).detach().mean())
    for _ in range(100):
        network(familiar).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
    known, unknown = (float(network(each).detach().mean()) for each in (familiar, new))
    print(f"{method}: familiar {first:.3g} -> {known:.3g}, new {unknown:.3g}")
    assert known < 0.1 * first
    assert unknown > 5 * known


@torch.no_grad()
def test_lds_error_is_the_captions_negative_log_likelihood_whatever_its_neighbours():
    frames = list(np.random.default_rng(0).integers(256, size=(3, 20, 20, 3), dtype=np.uint8))
    captions, network = ["a key", "", "a red key and a ball"], bonus_of("ld", encoder="small_cnn").lifelong
    together = network(transitions(frames, captions))
    assert together.tolist() == pytest.approx(
        [float(network(transitions([f], [c]))) for f, c in zip(frames, captions, strict=True)]
    )
    for parameter in network.output.parameters():
        parameter.zero_()
    assert network(transitions(frames, captions)).tolist() == pytest.approx(
        [n * math.log(WORD_CLASSES + 1) for n in (3, 1, 7)]
    )


def test_ld_tells_all_of_minigrids_words_apart():
    words = "You are holding can see nothing a an and , . red green blue purple yellow grey open closed locked"
    words += " door key ball box goal lava"
    assert len(set(word_classes(torch.tensor(word_codes(words))).tolist())) == len(words.split())


def test_interval_bounds_by_hand():
    assert interval_bounds(np.arange(10.0), np.array([0.2, 0.5, 0.3])).tolist() == [1.5, 6.5]
    assert interval_bounds(np.array([0.0, 0, 0, 0, 2]), np.array([0.2, 0.5, 0.3])).tolist() == [
        -np.inf,
        1,
    ]  # ties stay whole


def test_shuffled_captions_keep_the_marginal_distribution_and_lose_the_meaning():
    generator = np.random.default_rng(0)
    frames = torch.from_numpy(generator.integers(256, size=(4000, 20, 20, 3), dtype=np.uint8))
    shares, order = np.array([0.5, 0.3, 0.15, 0.05]), np.array([2, 0, 3, 1])
    true = np.searchsorted(shares.cumsum(), (frames[:, 0, 0, 0].numpy() + 0.5) / 256)  # a property of the frame
    torch.manual_seed(0)
    shuffled = ShuffledCaptions(SmallCNN(None, Entry("image", (20, 20, 3))), 4, 1)
    assert shuffled.fit(frames[:2000], np.arange(2000), np.arange(4)[:, None], true[:2000], order) == 0
    given = shuffled.captions[shuffled(frames[2000:]), 0].numpy()  # to frames that it was not fitted on
    assert np.bincount(given) / 2000 == pytest.approx(shares, abs=0.04)
    assert (given == true[2000:]).mean() == pytest.approx((shares**2).sum(), abs=0.05)  # chance


def test_the_controllable_state_learns_what_actions_change_and_drops_what_they_do_not():
    generator = torch.Generator().manual_seed(0)

    def frames(place):
        images = torch.zeros(len(place), 20, 20, 3, dtype=torch.uint8)
        images[..., 0] = 255 * (torch.arange(20) // 4 == place[:, None])[:, None]
        images[..., 1] = torch.randint(256, (len(place), 1, 1), generator=generator)  # a light that flickers
        return images

    network = bonus_of("vis_ngu", encoder="small_cnn").controllable
    optimiser = torch.optim.Adam(network.parameters(), 5e-4, **CONTROLLABLE_ADAM)
    for _ in range(150):
        place, actions = torch.randint(1, 4, (64,), generator=generator), torch.randint(2, (64,), generator=generator)
        steps = single_steps(frames(place), frames(place + 2 * actions - 1), actions)
        (loss := network(steps).mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    here, again, there = (network.embed(frames(torch.full((64,), place))).detach() for place in (1, 1, 3))
    assert loss < 0.05
    assert (here - again).norm() < 0.25 * (here - there).norm()


def test_the_one_hot_memory_equals_a_memory_of_one_hot_codes():
    short, plain = OneHotMemory(7), EpisodicMemory(7)
    for cell in np.random.default_rng(0).integers(4, size=60):
        assert short.nearest(np.array([cell]), 3).tolist() == plain.nearest(np.eye(4)[cell], 3).tolist()
        short.add(np.array([cell]))
        plain.add(np.eye(4)[cell])


def test_the_lifelong_factor_and_rolling_moments_by_hand():
    assert lifelong_factor(torch.tensor([-2.0, 0.5, 9.0])).tolist() == [1, 1.5, 5]
    moments = RunningMoments(horizon=2)
    moments.add(sums_of(torch.tensor([1e-6, 3e-6]), repeats=torch.tensor([50, 50])))
    assert moments.standardise(torch.tensor(4e-6)) == pytest.approx(2)
    moments.add(sums_of(torch.tensor([8e-6, 8e-6])))  # the hundred earlier values count as two
    assert float(moments.mean) == pytest.approx(5e-6)


def test_ld_states_its_limit_on_a_caption():
    steps = single_steps(shades([0]), shades([1]), captions=["word " * 5000])
    with pytest.raises(UserError, match="5,000 words, and the limit of ld is 256"):
        bonus_of("ld").score(steps, None, None)


@pytest.mark.parametrize("method", ["vis_rnd", "lang_rnd", "ld"])
def test_a_falling_error_is_not_normalised_into_a_step_penalty(method):
    normaliser, noise = bonus_of(method).normaliser(), torch.tensor([-0.01, 0.01]).repeat(500)
    for level in (100.0, 10.0, 1.0):
        normaliser.add(sums_of(errors := level + noise.double()))
    assert normaliser.standardise(errors)[:2].tolist() == pytest.approx([-1, 1], abs=0.01)
