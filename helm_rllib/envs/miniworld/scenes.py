"""MiniWorld envs that give the same frames in company, and in any thread, as alone.

Every env of miniworld 2.1 compiles its walls into display list 1, which all contexts share, so the last reset
wins. `test_stock_envs_still_draw_each_others_walls` shows when this can go.
"""

import contextlib
import io
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, SupportsFloat, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from helm_rllib.envs.miniworld.frames import Frames
from helm_rllib.envs.miniworld.opengl import DRAWING, borrowed_context, is_off_screen
from helm_rllib.errors import RunError

_LIST_CALLS = ("glDeleteLists", "glNewList", "glCallList")
_STOCK_LIST = 1


def is_miniworld(env: gym.Env) -> bool:
    module = sys.modules.get("miniworld.miniworld")
    return module is not None and isinstance(env.unwrapped, module.MiniWorldEnv)


def stock_name(env: gym.Env) -> str | None:
    """The class's name, if it is one of MiniWorld's own."""
    kind = type(env.unwrapped)
    return kind.__name__ if kind.__module__.startswith("miniworld.") else None


def is_stock_miniworld(spec: EnvSpec) -> bool:
    return isinstance(spec.entry_point, str) and spec.entry_point.startswith("miniworld.")


def lean_kwargs(spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
    """A stock env keeps a 36 MB buffer for `render`, and never frees it."""
    is_unused = is_stock_miniworld(spec) and not kwargs.get("render_mode")
    return {"window_width": 8, "window_height": 8} | kwargs if is_unused else kwargs


@contextlib.contextmanager
def constructing() -> Iterator[None]:
    """Around the making of any env. If MiniWorld is loaded, let go of the new context and drop its chatter."""
    if "miniworld.miniworld" not in sys.modules:
        yield
        return
    printed = io.StringIO()
    try:
        with borrowed_context(), contextlib.redirect_stdout(printed):
            yield
    finally:
        lines = printed.getvalue().splitlines(keepends=True)
        print(end="".join(line for line in lines if not line.startswith("Falling back to num_samples")))


class _WithOwnList:
    """One of an env's drawing methods, during which list 1 means the env's own list."""

    def __init__(self, method: Callable[..., Any], number: int) -> None:
        self._method, self._module = method, vars(sys.modules["miniworld.miniworld"])

        def redirected(call: Callable[..., Any]) -> Callable[..., Any]:
            return lambda first, *rest: call(number if first == _STOCK_LIST else first, *rest)

        self._stock = {name: self._module[name] for name in _LIST_CALLS}
        self._own = {name: redirected(call) for name, call in self._stock.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with DRAWING:
            self._module.update(self._own)
            try:
                return self._method(*args, **kwargs)
            finally:
                self._module.update(self._stock)


class OwnScene(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        inner = env.env if type(env) is gym.wrappers.OrderEnforcing else env
        self._is_bare = inner is env.unwrapped and stock_name(env) is not None
        self._take_a_list()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy of a MiniWorld env is a newly made one."""
        vars(self).update(state)
        self._take_a_list()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "frames"}

    def _take_a_list(self) -> None:
        from pyglet import gl

        world, self._thread = cast(Any, self.unwrapped), threading.get_ident()
        with self._drawing():
            self._list = int(gl.glGenLists(1))
            for name in ("_render_static", "_render_world"):
                setattr(world, name, _WithOwnList(getattr(world, name), self._list))
            world._render_static()
        self.frames = world.render_obs = Frames(world)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with self._drawing():
            observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._describe() | info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        with self._drawing():
            observation, reward, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                self.frames.catch_up()
        return observation, reward, terminated, truncated, self._describe() | info

    def _describe(self) -> dict[str, Any]:
        position = np.array(cast(Any, self.unwrapped).agent.pos, np.float32)[::2]  # without the height
        return {"position": position, **({"caption": self.frames.caption} if self.frames.has_captions else {})}

    def skip_frames(self, skips: bool) -> None:
        """Drop the next steps' frames unless the episode ends. Not for a user's env or wrapper, which may read them."""
        self.frames.may_postpone = skips and self._is_bare

    def leave_out_captions(self) -> None:
        self.frames.has_captions = False

    def render(self) -> Any:
        with self._drawing():
            return self.env.render()

    def map_square(self) -> tuple[float, float, float]:
        """The position at the map's top left corner, and its side. MiniWorld leaves a margin of 1."""
        world = cast(Any, self.unwrapped)
        side = 2 + max(world.max_x - world.min_x, world.max_z - world.min_z)
        return (world.min_x + world.max_x - side) / 2, (world.min_z + world.max_z - side) / 2, side

    def top_view(self, side: int) -> Any:
        """The map from above, uint8 [side, side, 3]."""
        from miniworld.opengl import FrameBuffer

        with self._drawing():
            if getattr(self, "_map_buffer", None) is None or self._map_buffer.width != side:
                self._map_buffer: Any = FrameBuffer(side, side)
            return cast(Any, self.unwrapped).render_top_view(self._map_buffer)

    def close(self) -> None:
        if self._list:
            from pyglet import gl

            with self._drawing():
                gl.glDeleteLists(self._list, 1)
                self._list = 0
                super().close()

    def _drawing(self) -> contextlib.AbstractContextManager[None]:
        if getattr(self, "_list", None) == 0:
            raise RunError("this MiniWorld env is closed, and its walls are gone; make a new one")
        if threading.get_ident() != self._thread and not is_off_screen():
            raise RunError("on a display, a MiniWorld env draws only in the thread that made it; make it in this one")
        return borrowed_context(cast(Any, self.unwrapped).shadow_window)
