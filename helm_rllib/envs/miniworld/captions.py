"""The caption oracle of MiniWorld's envs, from the pixels that each entity covers.

MiniWorld's own `get_visible_ents` tests a small cube at an entity's foot, and misses up to half of what is in view.
"""

import ctypes
from pathlib import Path
from typing import Any

from helm_rllib.envs.sentences import holding_and_seeing, with_article

VISIBLE_PIXELS = 4
_MESHES = {"duckie": "rubber duck", "medkit": "first-aid kit", "tree_pine": "pine tree", "doom_door": "door"}


def name_of(entity: Any) -> str:
    from miniworld.entity import ImageFrame, MeshEnt, TextFrame
    from miniworld.objmesh import ObjMesh

    if isinstance(entity, TextFrame):
        return f"a sign that says {entity.str}"
    if isinstance(entity, ImageFrame):
        return "a picture"
    if isinstance(entity, MeshEnt):
        stem = next((Path(path).stem for path, mesh in ObjMesh.cache.items() if mesh is entity.mesh), "thing")
        kind, _, colour = stem.partition("_")
        return with_article(
            f"{colour} {kind}" if colour and kind in ("ball", "key") else _MESHES.get(stem, stem.replace("_", " "))
        )
    colour = entity.color if isinstance(getattr(entity, "color", None), str) else ""
    return with_article(f"{colour} {type(entity).__name__.lower()}".strip())


def caption_now(world: Any) -> str:
    """Just after `render_obs`. Each entity is drawn again against that frame's depths, and its samples are counted."""
    from pyglet import gl

    # In the frame's own order, which leaves OpenGL as the frame did. Mesa's glPopAttrib can leave walls black.
    others = sorted((each for each in world.entities if each is not world.agent), key=lambda each: not each.is_static)
    queries, samples, count = (gl.GLuint * len(others))(), gl.GLint(), gl.GLuint()
    world.obs_fb.bind()
    gl.glGetIntegerv(gl.GL_SAMPLES, ctypes.byref(samples))
    gl.glDepthFunc(gl.GL_LEQUAL)
    gl.glDepthMask(False)
    gl.glGenQueries(len(others), queries)
    seen = []
    try:
        for query, entity in zip(queries, others, strict=True):
            gl.glBeginQuery(gl.GL_SAMPLES_PASSED, query)
            entity.render()
            gl.glEndQuery(gl.GL_SAMPLES_PASSED)
        for query, entity in zip(queries, others, strict=True):
            gl.glGetQueryObjectuiv(query, gl.GL_QUERY_RESULT, ctypes.byref(count))
            if count.value >= VISIBLE_PIXELS * max(1, samples.value) and entity is not world.agent.carrying:
                seen.append(name_of(entity))
    finally:
        gl.glDeleteQueries(len(others), queries)
        gl.glDepthFunc(gl.GL_LESS)
        gl.glDepthMask(True)
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, 0)
    return holding_and_seeing(world.agent.carrying and name_of(world.agent.carrying), seen)
