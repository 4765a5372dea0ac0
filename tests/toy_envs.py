"""Envs as a user would write them. Their ids are `tests.toy_envs:NAME-v0`."""

import os
import signal

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Cue(gym.Env):
    """Red or green, then `delay` grey frames, then blue: there the action must name the first colour."""

    observation_space = spaces.Box(0, 255, (20, 20, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def __init__(self, delay=1, raise_after=None, die_after=None, hang_after=None, chatty=False, exit_after=None):
        self.delay, self.raise_after, self.die_after, self.chatty = delay, raise_after, die_after, chatty
        self.hang_after, self.exit_after, self.lifetime = hang_after, exit_after, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        if self.chatty:
            print("hello from Python")
            os.write(1, b"hello from C\n")
        return self.frame(), {}

    def step(self, action):
        self.t += 1
        self.lifetime += 1
        if self.lifetime == self.raise_after:
            raise OSError("the simulator fell over")
        if self.lifetime == self.exit_after:
            raise SystemExit
        if self.lifetime == self.die_after:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.lifetime == self.hang_after:
            signal.pause()
        done = self.t > self.delay + 1
        return self.frame(), float(done and action == self.cue), done, False, {}

    def frame(self):
        image = np.full((20, 20, 3), 60, np.uint8)
        if self.t == 0 or self.t > self.delay:
            image[4:16, 4:16, self.cue if self.t == 0 else 2] = 255
        return image


class Walk(gym.Env):
    """Episodes of set lengths that ignore the actions, over six seeded frames. The reward is `reward` at each step."""

    observation_space = spaces.Box(0, 255, (20, 20, 3), np.uint8)
    frames = np.random.default_rng(0).integers(0, 256, (6, 20, 20, 3), dtype=np.uint8)

    def __init__(self, lengths=(1, 4, 5, 23), reward=1.0, truncate=False, says="You can see", actions=3):
        self.action_space = spaces.Discrete(actions)
        self.lengths, self.reward, self.truncate, self.says = lengths, reward, truncate, says

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice(self.lengths)
        return self.show()

    def step(self, action):
        self.left -= 1
        over = bool(self.left == 0)
        frame, info = self.show()
        return frame, self.reward, over and not self.truncate, over and self.truncate, info

    def show(self):
        number = self.np_random.integers(6)
        return self.frames[number], {
            "caption": f"{self.says} {'a box and ' * (number % 3)}a key.",
            "position": (number, 0.5),
        }


class Errand(Walk):
    """`Walk` with a goal, and with positions on both sides of the origin."""

    observation_space = spaces.Dict({"image": Walk.observation_space, "goal": spaces.Text(40)})
    goal = ""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = f"Find a {self.np_random.choice(['box', 'key'])}"
        return self.show()

    def show(self):
        frame, info = super().show()
        return {"image": frame, "goal": self.goal}, info | {"position": (info["position"][0] - 2.5,)}


class Lock(gym.Env):
    """Seven right actions in a row pay 1, and a wrong one leads back to the start. Chance opens one in 2,000."""

    observation_space = spaces.Box(0, 255, (20, 20, 3), np.uint8)
    action_space = spaces.Discrete(4)
    frames = np.random.default_rng(1).integers(0, 256, (8, 20, 20, 3), dtype=np.uint8)
    code = (2, 0, 3, 1, 1, 3, 0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right, self.t = 0, 0
        return self.frames[0], {}

    def step(self, action):
        self.right = self.right + 1 if action == self.code[self.right] else 0
        self.t += 1
        is_open = self.right == len(self.code)
        return self.frames[self.right], float(is_open), is_open, self.t == 16, {"is_success": is_open}


class Paints(gym.Env):
    """One of 64 plain colours at each step. The first pixel counts the episode's steps, in hundreds."""

    observation_space = spaces.Box(0, 255, (16, 16, 3), np.uint8)
    action_space = spaces.Discrete(2)
    brightness = 80

    def __init__(self, length=10):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.frame(), {}

    def step(self, action):
        self.t += 1
        return self.frame(), float(action), False, self.t == self.length, {}

    def frame(self):
        image = np.full((16, 16, 3), self.brightness * self.np_random.integers(4, size=3), np.uint8)
        image[0, 0] = self.t // 100
        return image


class Fixed(gym.Env):
    """Always the same observation, in any space."""

    def __init__(self, space, observation=None, actions=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.observation = space.sample() if observation is None else observation

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action), False, False, {}


gym.register("Cue-v0", Cue)
gym.register("Walk-v0", Walk)
gym.register("Paints-v0", Paints)


class Point(gym.Env):
    """Two squares, left and right. The action must name the side of the one whose colour the goal asks for."""

    COLOURS = ("red", "green", "blue")
    observation_space = spaces.Dict({"image": spaces.Box(0, 255, (24, 32, 3), np.uint8), "goal": spaces.Text(40)})
    action_space = spaces.Discrete(2)

    def __init__(self, caption="You see {}."):
        self.caption = caption

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        colours, self.side = self.np_random.permutation(3)[:2], int(self.np_random.integers(2))
        image = self.np_random.integers(0, 20, (24, 32, 3), np.uint8)
        for colour, left in zip(colours, (2, 24), strict=True):
            image[9:15, left : left + 6, colour] = 255
        self.observation = {"image": image, "goal": f"Touch the {self.COLOURS[colours[self.side]].upper()} one"}
        seen = " and ".join(sorted(self.COLOURS[colour] for colour in colours))
        self.info = {"caption": self.caption.format(seen)} if self.caption else {}
        return self.observation, self.info

    def step(self, action):
        return (
            self.observation,
            float(action == self.side),
            True,
            False,
            self.info | {"is_success": action == self.side},
        )


class Glance(Point):
    """Its last frame differs from its first by one pixel."""

    def step(self, action):
        observation, *rest = super().step(action)
        image = observation["image"].copy()
        image[0, 0, 0] += 1
        return observation | {"image": image}, *rest


class Leap(Glance):
    """Its one step crosses the origin, and so ends in another bin of any size."""

    def reset(self, **arguments):
        observation, info = super().reset(**arguments)
        return observation, info | {"position": [1.0]}

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"position": [-1.0]}
