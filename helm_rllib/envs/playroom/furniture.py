"""Furniture. A piece has its back at x = 0, faces +x, and is centred in z."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from helm_rllib.envs.scenes.shapes import (
    DARK_PAINT,
    GLASS,
    PAINT,
    STEEL,
    WHITE,
    WOOD,
    Shape,
    ball,
    both_sides,
    box,
    joined,
    rod,
)


@dataclass(frozen=True)
class Design:
    depth: float
    width: float
    levels: tuple[float, ...]  # the heights at which objects rest; a released one lands on the last
    build: Callable[[], Shape]


def _bed() -> Shape:
    frame, mattress = box((0, 0.08, -1), (1.1, 0.26, 1), WOOD), box((0.03, 0.26, -0.96), (1.07, 0.42, 0.96), WHITE)
    ends = box((0, 0, -1), (1.1, 0.85, -0.94), WOOD), box((0, 0, 0.94), (1.1, 0.5, 1), WOOD)
    pillow = ball((0.55, 0.47, -0.72), (0.36, 0.09, 0.19), WHITE)
    return joined(frame, mattress, *ends, pillow, box((0.01, 0.22, -0.42), (1.12, 0.45, 0.94), PAINT))


def _tray() -> Shape:
    rims = box((0, 0, -0.55), (0.04, 0.18, 0.55), PAINT), box((0.76, 0, -0.55), (0.8, 0.18, 0.55), PAINT)
    end = box((0, 0, 0.51), (0.8, 0.18, 0.55), PAINT), box((0.28, 0.18, 0.51), (0.52, 0.23, 0.55), WHITE)
    return joined(box((0, 0, -0.55), (0.8, 0.03, 0.55), DARK_PAINT), *rims, both_sides(*end))


def _table() -> Shape:
    legs = (box((x, 0, 0.5), (x + 0.07, 0.5, 0.57), WOOD) for x in (0.03, 0.6))
    return joined(box((0, 0.5, -0.6), (0.7, 0.56, 0.6), (0.72, 0.52, 0.3)), both_sides(*legs))


def _shelf() -> Shape:
    boards = (box((0, y - 0.04, -0.6), (0.42, y, 0.6), (0.8, 0.62, 0.4)) for y in (0.06, 0.56, 1.1, 1.5))
    return joined(
        box((0, 0, -0.6), (0.03, 1.5, 0.6), WOOD), both_sides(box((0, 0, 0.56), (0.43, 1.51, 0.61), WOOD)), *boards
    )


def _armchair() -> Shape:
    seat, back = box((0.1, 0.08, -0.3), (0.8, 0.4, 0.3), PAINT), box((0, 0.08, -0.42), (0.22, 0.9, 0.42), DARK_PAINT)
    arm = box((0.05, 0, 0.3), (0.78, 0.52, 0.45), DARK_PAINT), rod((0.05, 0.52, 0.37), (0.79, 0.52, 0.37), 0.09, PAINT)
    return joined(seat, back, both_sides(*arm), ball((0.25, 0.63, 0), (0.1, 0.24, 0.28), PAINT))


def _ottoman() -> Shape:
    return joined(
        rod((0.3, 0, 0), (0.3, 0.3, 0), 0.29, DARK_PAINT, sides=12), ball((0.3, 0.3, 0), (0.3, 0.1, 0.3), PAINT, 12)
    )


def _bathtub() -> Shape:
    sides = box((0, 0, -0.85), (0.08, 0.52, 0.85), WHITE), box((0.72, 0, -0.85), (0.8, 0.52, 0.85), WHITE)
    tap = rod((0.4, 0.52, -0.8), (0.4, 0.75, -0.8), 0.03, STEEL), rod((0.4, 0.73, -0.8), (0.4, 0.7, -0.6), 0.03, STEEL)
    water = box((0.08, 0.3, -0.77), (0.72, 0.42, 0.77), GLASS)
    return joined(*sides, both_sides(box((0, 0, 0.77), (0.8, 0.52, 0.85), WHITE)), water, *tap)


DESIGNS = {
    "bed": Design(1.1, 2.0, (0.45,), functools.cache(_bed)),
    "tray": Design(0.8, 1.1, (0.03,), functools.cache(_tray)),
    "table": Design(0.7, 1.2, (0.56,), functools.cache(_table)),
    "shelf": Design(0.43, 1.22, (0.06, 0.56), functools.cache(_shelf)),
    "armchair": Design(0.8, 0.92, (0.4,), functools.cache(_armchair)),
    "ottoman": Design(0.6, 0.6, (0.39,), functools.cache(_ottoman)),
    "bathtub": Design(0.8, 1.7, (0.42,), functools.cache(_bathtub)),
}
