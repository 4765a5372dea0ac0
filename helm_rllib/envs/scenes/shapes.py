"""Shapes as triangles: float32 [V, 11], with a point, a normal, a colour and a place in a texture per corner.

y is up, and lengths are metres. A shape faces +x; a turn is anticlockwise from above.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

Shape = np.ndarray
Vector = Sequence[float] | np.ndarray
POINT, NORMAL, COLOUR, TEXEL = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 11)

# A negative colour is a shade of the one that `painted` fills in later.
PAINT, DARK_PAINT = (-1.0, -1.0, -1.0), (-0.65, -0.65, -0.65)
WHITE, BLACK, STEEL, GLASS = (0.96, 0.96, 0.94), (0.08, 0.08, 0.09), (0.62, 0.64, 0.68), (0.6, 0.82, 0.95)
WOOD, LEAF, FLAME = (0.58, 0.38, 0.2), (0.18, 0.55, 0.18), (1.0, 0.62, 0.05)
_QUAD = [0, 1, 2, 0, 2, 3]


def joined(*shapes: Shape) -> Shape:
    return np.concatenate(shapes)


def _shape(points: np.ndarray, normals: np.ndarray, colour: Vector) -> Shape:
    """Without flat triangles, and with the others wound to face along their normals, since backs are not drawn."""
    shape = np.zeros((len(points), 11), np.float32)
    shape[:, POINT], shape[:, NORMAL], shape[:, COLOUR] = points, normals, colour
    triangles = shape.reshape(-1, 3, 11)
    sides = triangles[:, 1:, POINT] - triangles[:, :1, POINT]
    facing = (np.cross(sides[:, 0], sides[:, 1]) * triangles[:, :, NORMAL].sum(axis=1)).sum(axis=1)
    triangles[facing < 0] = triangles[facing < 0, ::-1]
    return triangles[np.abs(facing) > 1e-9].reshape(-1, 11)


def _unit_box() -> Shape:
    faces = []
    for axis, side in itertools.product(range(3), range(2)):
        corners = np.insert(np.array([(0, 0), (1, 0), (1, 1), (0, 1)])[_QUAD], axis, side, axis=1)
        faces.append(_shape(corners, np.eye(3)[axis] * (2 * side - 1), WHITE))
    return joined(*faces)


_BOX = _unit_box()


def box(low: Vector, high: Vector, colour: Vector, tile: float | None = None) -> Shape:
    """A texture repeats every `tile` metres, from the lower corner."""
    shape = _BOX.copy()
    inside = shape[:, POINT] * np.subtract(high, low)
    shape[:, POINT], shape[:, COLOUR] = inside + low, colour
    if tile:
        across, is_level = np.where(shape[:, 3] != 0, inside[:, 2], inside[:, 0]), shape[:, 4] != 0
        shape[:, 9], shape[:, 10] = across / tile, np.where(is_level, inside[:, 2], inside[:, 1]) / tile
    return shape


def block(centre: Vector, size: Vector, colour: Vector) -> Shape:
    return box(np.subtract(centre, np.divide(size, 2)), np.add(centre, np.divide(size, 2)), colour)


def lathe(profile: Sequence[tuple[float, float]], colour: Vector, sides: int = 10) -> Shape:
    """(radius, height) pairs turned about the y axis. A profile that rises faces outward."""
    outline, angles = np.array(profile), np.linspace(0, 2 * math.pi, sides + 1)
    rise = np.diff(outline, axis=0)
    slopes = np.stack([rise[:, 1], -rise[:, 0]], axis=1) / np.linalg.norm(rise, axis=1, keepdims=True)
    band, side, corner = (index.ravel() for index in np.indices((len(rise), sides, 6)))
    along, around = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])[_QUAD][corner].T
    cos, sin = np.cos(angles[side + around]), np.sin(angles[side + around])
    points, normals = (np.stack([r * cos, y, r * sin], axis=1) for r, y in (outline[band + along].T, slopes[band].T))
    return _shape(points, normals, colour)


def ball(centre: Vector, radii: Vector | float, colour: Vector, sides: int = 8) -> Shape:
    angles = np.linspace(0, math.pi, sides // 2 + 2)
    shape = lathe(list(zip(np.sin(angles), -np.cos(angles), strict=True)), colour, sides)
    normals = shape[:, POINT] / radii
    shape[:, NORMAL] = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    shape[:, POINT] = shape[:, POINT] * radii + centre
    return shape


def rod(start: Vector, end: Vector, radius: float, colour: Vector, tip: float | None = None, sides: int = 8) -> Shape:
    """A cylinder, or with the radius `tip` at its end, a cone."""
    axis = np.subtract(end, start)
    length, tip = float(np.linalg.norm(axis)), radius if tip is None else tip
    shape = lathe([(0, 0), (radius, 0), (tip, length), *([(0, length)] if tip else [])], colour, sides)
    up = axis / length
    across = np.cross(up, (0, 0, 1) if abs(up[2]) < 0.9 else (1, 0, 0))
    across /= np.linalg.norm(across)
    frame = np.stack([across, up, np.cross(across, up)])
    shape[:, POINT], shape[:, NORMAL] = shape[:, POINT] @ frame + start, shape[:, NORMAL] @ frame
    return shape


def both_sides(*shapes: Shape) -> Shape:
    """With their mirror images in z."""
    mirrored = (whole := joined(*shapes))[::-1].copy()
    mirrored[:, [2, 5]] *= -1
    return joined(whole, mirrored)


def placed(shape: Shape, at: Vector = (0, 0, 0), turn: float = 0.0, scale: float = 1.0) -> Shape:
    cos, sin, moved = math.cos(turn), math.sin(turn), shape.copy()
    frame = np.array([(cos, 0, -sin), (0, 1, 0), (sin, 0, cos)], np.float32)
    moved[:, POINT], moved[:, NORMAL] = shape[:, POINT] @ (frame * scale) + at, shape[:, NORMAL] @ frame
    return moved


def painted(shape: Shape, colour: Vector) -> Shape:
    shades, shape = shape[:, COLOUR], shape.copy()
    shape[:, COLOUR] = np.where(shades < 0, -shades * colour, shades)
    return shape
