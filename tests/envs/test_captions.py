import numpy as np
import pytest
from minigrid.core.world_object import Ball, Door, Key, Lava

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.infos import caption_in, position_in
from helm_rllib.envs.making import build_env
from helm_rllib.envs.minigrid.captions import caption_of
from helm_rllib.errors import UserError


def test_a_caption_by_hand_names_no_place_no_count_and_nothing_out_of_view():
    env = build_env(EnvSettings(id="MiniGrid-Empty-16x16-v0"))
    assert env.reset(seed=0)[1]["caption"] == "You can see nothing."
    world = env.unwrapped
    world.agent_pos, world.carrying = (5, 5), Key("blue")
    things = {
        (7, 5): Ball("red"),
        (8, 4): Ball("red"),
        (6, 6): Door("grey", is_open=True),
        (9, 7): Lava(),
        (4, 5): Key("red"),
    }
    for place, thing in things.items():
        world.grid.set(*place, thing)
    info = env.step(world.actions.done)[4]
    assert info["caption"] == "You are holding a blue key. You can see a red ball, an open grey door and lava."
    assert info["position"].tolist() == [5, 5]


@pytest.mark.parametrize("env_id", ["MiniGrid-KeyCorridorS3R3-v0", "BabyAI-PickupLoc-v0"])
def test_captions_agree_with_minigrids_own_visibility(env_id):
    env, generator, held = build_env(EnvSettings(id=env_id)), np.random.default_rng(0), 0
    world = env.unwrapped
    for step in range(300):
        if step % 50 == 0:
            env.reset(seed=step)
        holding, _, seen = env.step(generator.integers(5))[4]["caption"].partition("You can see")
        cells = [(x, y) for x in range(world.width) for y in range(world.height) if (x, y) != tuple(world.agent_pos)]
        things = [world.grid.get(*cell) for cell in cells if world.grid.get(*cell) and world.agent_sees(*cell)]
        names = {f"{thing.color} {thing.type}" for thing in things if thing.type != "wall"}
        assert {" ".join(part.split()[-2:]) for part in seen[:-1].replace(" and ", ",").split(",")} == (
            names or {"nothing"}
        )
        assert holding == (
            f"You are holding a {world.carrying.color} {world.carrying.type}. " if world.carrying else ""
        )
        held += bool(holding)
    assert held or env_id.startswith("MiniGrid")


def test_unknown_objects_colours_and_states_still_get_a_caption():
    view = np.zeros((3, 3, 3), np.uint8)
    view[0] = [(99, 0, 7), (4, 99, 99), (5, 1, 99)]
    assert caption_of(view) == "You can see a door, a green key and a red thing."


def test_miniworld_gives_its_position_on_the_floor():
    env = build_env(EnvSettings(id="MiniWorld-TMaze-v0"))
    infos = [env.reset(seed=0)[1], env.step(2)[4]]
    assert np.linalg.norm(infos[1]["position"] - infos[0]["position"]) == pytest.approx(0.15, abs=1e-5)


def test_the_noisy_tv_changes_pixels_and_nothing_else():
    plain, noisy, again = (
        build_env(EnvSettings(id="MiniGrid-DoorKey-6x6-v0", noisy_tv_action=a)) for a in (None, 6, 6)
    )
    for env in (plain, noisy, again):
        env.reset(seed=3)
    screens = set()
    for action in (6, 0, 6, 6, 2):
        expected, actual, repeated = (env.step(action) for env in (plain, noisy, again))
        differs = (expected[0]["image"] != actual[0]["image"]).any(axis=-1)
        assert differs.sum() == differs[:28, :28].sum() == (28 * 28 if action == 6 else 0)
        assert (actual[1:4], actual[4]["caption"]) == (expected[1:4], expected[4]["caption"])
        assert np.array_equal(actual[0]["image"], repeated[0]["image"])
        screens.add(actual[0]["image"].tobytes())
    assert len(screens) >= 4
    with pytest.raises(UserError, match="noisy_tv_action is 7"):
        build_env(EnvSettings(id="MiniGrid-DoorKey-6x6-v0", noisy_tv_action=7))


@pytest.mark.parametrize("value", [None, b"bytes", [1, float("nan")], [], {"x": 1}])
def test_what_is_no_caption_or_position_is_refused(value):
    for read, entry in ((caption_in, "caption"), (position_in, "position")):
        with pytest.raises(UserError, match=entry):
            read({entry: value})
