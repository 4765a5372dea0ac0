"""When a MiniWorld env draws: not for the frames that an action repeat drops, and with a caption if one is wanted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from helm_rllib.envs.miniworld.captions import caption_now


class Frames:
    """Stands in for an env's `render_obs`."""

    def __init__(self, world: Any) -> None:
        self._world = world
        self._draw: Callable[..., np.ndarray] = world.render_obs
        self._postponed: np.ndarray | None = None
        self.may_postpone, self.has_captions, self.caption = False, True, ""

    def __call__(self, frame_buffer: Any = None) -> np.ndarray:
        if frame_buffer is not None:
            return self._draw(frame_buffer)
        # Stock tasks change the scene after drawing only while the agent carries something.
        if self.may_postpone and not self._world.agent.carrying:
            self._postponed = np.empty_like(self._world.obs_fb.img_array)
            return self._postponed
        self._postponed, frame = None, self._draw()
        if self.has_captions:
            self.caption = caption_now(self._world)
        return frame

    def catch_up(self) -> None:
        """Fill in the last frame, if it was postponed and is needed after all."""
        self.may_postpone = False
        if (blank := self._postponed) is not None:
            blank[:] = self()
