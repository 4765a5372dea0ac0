"""OpenGL without a display, for MiniWorld."""

import contextlib
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from helm_rllib.envs.system_libraries import install_command
from helm_rllib.errors import RunError, UserError

# pyglet and MiniWorld keep their state in module globals, so one thread draws at a time.
DRAWING = threading.RLock()


def prefer_egl() -> None:
    """Make pyglet draw off screen, unless it has started or the user's PYGLET_HEADLESS says otherwise."""
    import pyglet

    if "pyglet.gl" in sys.modules:
        return
    if sys.platform == "linux" and "PYGLET_HEADLESS" not in os.environ:
        pyglet.options["headless"] = True
    if "PYGLET_DEBUG_GL" not in os.environ:
        pyglet.options["debug_gl"] = False  # it asks for the error flag after every call: up to a fifth of a step
    # Mesa and Triton each bring an LLVM. Loading Triton second, as torch's optimisers would, is a segfault.
    if importlib.util.find_spec("triton"):
        importlib.import_module("triton")
    # Mesa's worker threads are slower on frames this small, and a process that forks after starting them hangs.
    os.environ.setdefault("LP_NUM_THREADS", "0")


def import_miniworld() -> None:
    """Register MiniWorld's ids, or say what is missing."""
    prefer_egl()
    try:
        with DRAWING:
            for module in ("miniworld", "pyglet.font"):  # the second needs FreeType, and would fail only in `make`
                importlib.import_module(module)
    except Exception as error:  # a missing library or driver has several kinds of error
        raise UserError(
            f"MiniWorld cannot start OpenGL ({type(error).__name__}: {error}); install the libraries with: "
            f"{install_command()}"
        ) from error


def is_off_screen() -> bool:
    import pyglet

    return bool(pyglet.options["headless"])


@contextlib.contextmanager
def borrowed_context(window: Any = None) -> Iterator[None]:
    """Draw in `window`'s context, or in one that the block makes, and then let go of it.

    A context that is current in one thread cannot become current in another. pyglet ignores that refusal, and
    the frames are then wrong.
    """
    with DRAWING:
        if not is_off_screen():
            if window:
                window.switch_to()
            yield
            return
        import pyglet
        from pyglet.libs.egl import egl

        egl.eglBindAPI(egl.EGL_OPENGL_API)  # a setting of each thread
        surfaces = (egl.eglGetCurrentSurface(which) for which in (egl.EGL_DRAW, egl.EGL_READ))
        before = (*surfaces, egl.eglGetCurrentContext())
        known = pyglet.gl.current_context
        if window:
            window.switch_to()
            if egl.eglGetCurrentContext() != window.context.egl_context:
                raise RunError(
                    "another thread holds this env's OpenGL context; draw through the env's own reset, step and "
                    "render, not through env.unwrapped"
                )
        try:
            yield
        finally:
            if window or pyglet.gl.current_context is not known:
                egl.eglMakeCurrent(pyglet.gl.current_context.display_connection, *before)
