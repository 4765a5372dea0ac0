"""Draws models in MiniWorld's OpenGL setting. One pass gives the frame and what each of its pixels shows.

The process has one context, and no env keeps anything in it, so envs cannot affect each other's frames.
"""

import ctypes
import functools
import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from helm_rllib.envs.miniworld.opengl import DRAWING, borrowed_context, import_miniworld, is_off_screen
from helm_rllib.envs.scenes.models import Model
from helm_rllib.envs.scenes.shapes import Vector
from helm_rllib.envs.scenes.textures import SIDE, texture
from helm_rllib.errors import RunError

HEIGHT, WIDTH = 72, 96
SAMPLES = 2  # along each side of a pixel
_FIELD = math.radians(66)  # from top to bottom
_FAR = 4000  # times the nearest distance that a camera sees


@dataclass(frozen=True)
class Camera:
    x: float
    z: float
    heading: float
    height: float
    pitch: float
    near: float

    def may_see(self, model: Model) -> bool:
        """False only for a model that is wholly to one side of the view."""
        dx, dz, cos, sin = (
            model.centre[0] - self.x,
            model.centre[1] - self.z,
            math.cos(self.heading),
            math.sin(self.heading),
        )
        up, wide = math.tan(_FIELD / 2), math.tan(_FIELD / 2) * WIDTH / HEIGHT
        half = math.atan2(wide, math.cos(self.pitch) - up * abs(math.sin(self.pitch)))
        return abs(dx * sin + dz * cos) * math.cos(half) - (dx * cos - dz * sin) * math.sin(half) <= model.radius


@functools.cache
def _depths_at(distance: float, near: float) -> np.ndarray:
    """What the depth buffer holds, for each sample, if it shows a point that far from the eye. Its rows run upward."""
    rows, columns = SAMPLES * HEIGHT, SAMPLES * WIDTH
    per_sample = 2 * math.tan(_FIELD / 2) / rows
    up, across = ((np.arange(side) + 0.5 - side / 2) * per_sample for side in (rows, columns))
    ahead = distance / np.sqrt(1 + up[:, None] ** 2 + across**2)
    return np.asarray((1 - near / ahead) / (1 - 1 / _FAR), np.float32)


class Renderer:
    def __init__(self) -> None:
        import_miniworld()
        import pyglet.window

        self._gl: Any = pyglet.gl
        self._textures: dict[str, int] = {}
        self._buffers: dict[tuple[int, int], Any] = {}
        self._thread = threading.get_ident()
        with borrowed_context():
            self._window = pyglet.window.Window(width=1, height=1, visible=False)

    def view(
        self, models: Iterable[Model], camera: Camera, sky: Vector, label_range: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sum of each pixel's samples, uint16 [H, W, 3], and each sample's label, uint8 [2H, 2W].

        What lies further from the eye than `label_range` is drawn, but has the label 0.
        """
        gl, top = self._gl, camera.near * math.tan(_FIELD / 2)
        with self._drawing():
            self._begin(SAMPLES * WIDTH, SAMPLES * HEIGHT, sky)
            gl.glFrustum(-top * WIDTH / HEIGHT, top * WIDTH / HEIGHT, -top, top, camera.near, _FAR * camera.near)
            gl.glRotatef(-math.degrees(camera.pitch), 1, 0, 0)
            gl.glRotatef(90 - math.degrees(camera.heading), 0, 1, 0)
            gl.glTranslatef(-camera.x, -camera.height, -camera.z)
            samples = self._finish(filter(camera.may_see, models), SAMPLES * WIDTH, SAMPLES * HEIGHT)
            if label_range is not None:
                depths = np.empty(samples.shape[:2], np.float32)
                gl.glReadPixels(0, 0, *depths.shape[::-1], gl.GL_DEPTH_COMPONENT, gl.GL_FLOAT, depths.ctypes.data)
                samples[..., 3] *= (depths <= _depths_at(label_range, camera.near))[::-1]
        rows = np.add(samples[0::2], samples[1::2], dtype=np.uint16).view(np.uint64)[..., 0]  # a pixel as one number
        return (rows[:, 0::2] + rows[:, 1::2]).view(np.uint16).reshape(HEIGHT, WIDTH, 4)[..., :3], samples[..., 3]

    def from_above(self, models: Iterable[Model], low: Vector, extent: float, ceiling: float, side: int) -> np.ndarray:
        """What lies under `ceiling` in the square from (x, z) = `low`, with z downward. uint8 [side, side, 3]."""
        with self._drawing():
            self._begin(side, side, (0.12, 0.12, 0.12))
            self._gl.glOrtho(low[0], low[0] + extent, -low[1] - extent, -low[1], -ceiling, 1)
            self._gl.glRotatef(90, 1, 0, 0)
            return self._finish(models, side, side)[..., :3].copy()

    def _drawing(self) -> Any:
        if threading.get_ident() != self._thread and not is_off_screen():
            raise RunError("on a display, these envs draw only in the thread that made the first; use that one")
        return borrowed_context(self._window)

    def _begin(self, width: int, height: int, sky: Vector) -> None:
        gl = self._gl
        if (width, height) not in self._buffers:
            self._buffers[width, height] = self._new_buffer(width, height)
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, self._buffers[width, height])
        gl.glViewport(0, 0, width, height)
        gl.glClearColor(*sky, 0)
        gl.glClear(gl.GL_COLOR_BUFFER_BIT | gl.GL_DEPTH_BUFFER_BIT)
        gl.glMatrixMode(gl.GL_PROJECTION)
        gl.glLoadIdentity()

    def _finish(self, models: Iterable[Model], width: int, height: int) -> np.ndarray:
        gl, by_texture = self._gl, dict[str | None, list[np.ndarray]]()
        for model in models:
            for name, vertices in model.vertices.items():
                by_texture.setdefault(name, []).append(vertices)
        for name in sorted(by_texture, key=lambda name: name or ""):
            (gl.glEnable if name else gl.glDisable)(gl.GL_TEXTURE_2D)
            if name:
                gl.glBindTexture(gl.GL_TEXTURE_2D, self._textures.get(name) or self._new_texture(name))
            packed = b"".join(vertices.data for vertices in by_texture[name])
            gl.glInterleavedArrays(gl.GL_T2F_C4UB_V3F, 0, packed)
            gl.glDrawArrays(gl.GL_TRIANGLES, 0, sum(map(len, by_texture[name])))
        samples = np.empty((height, width, 4), np.uint8)
        gl.glReadPixels(0, 0, width, height, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, samples.ctypes.data)
        return samples[::-1]

    def _named(self, generate: Any) -> int:
        generate(1, ctypes.byref(number := self._gl.GLuint()))
        return int(number.value)

    def _new_buffer(self, width: int, height: int) -> int:
        gl = self._gl
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, buffer := self._named(gl.glGenFramebuffers))
        for kind, place in ((gl.GL_RGBA8, gl.GL_COLOR_ATTACHMENT0), (gl.GL_DEPTH_COMPONENT24, gl.GL_DEPTH_ATTACHMENT)):
            gl.glBindRenderbuffer(gl.GL_RENDERBUFFER, store := self._named(gl.glGenRenderbuffers))
            gl.glRenderbufferStorage(gl.GL_RENDERBUFFER, kind, width, height)
            gl.glFramebufferRenderbuffer(gl.GL_FRAMEBUFFER, place, gl.GL_RENDERBUFFER, store)
        if gl.glCheckFramebufferStatus(gl.GL_FRAMEBUFFER) != gl.GL_FRAMEBUFFER_COMPLETE:
            raise RunError(f"OpenGL cannot draw {width}x{height} pixels off screen; `helm-rllib doctor` checks it")
        gl.glEnable(gl.GL_DEPTH_TEST)
        gl.glEnable(gl.GL_CULL_FACE)
        gl.glDisable(gl.GL_DITHER)  # it could change a label
        return buffer

    def _new_texture(self, name: str) -> int:
        gl, self._textures[name] = self._gl, self._named(self._gl.glGenTextures)
        gl.glBindTexture(gl.GL_TEXTURE_2D, self._textures[name])
        pixels = texture(name).ctypes.data
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, gl.GL_RGB8, SIDE, SIDE, 0, gl.GL_RGB, gl.GL_UNSIGNED_BYTE, pixels)
        gl.glGenerateMipmap(gl.GL_TEXTURE_2D)
        gl.glTexParameteri(gl.GL_TEXTURE_2D, gl.GL_TEXTURE_MIN_FILTER, gl.GL_NEAREST_MIPMAP_NEAREST)
        gl.glTexParameteri(gl.GL_TEXTURE_2D, gl.GL_TEXTURE_MAG_FILTER, gl.GL_NEAREST)
        return self._textures[name]


_made = functools.cache(Renderer)


def renderer() -> Renderer:
    with DRAWING:
        return _made()
