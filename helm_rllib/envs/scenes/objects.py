"""Everyday objects. Each stands on y = 0, and is about 1 along its longest side."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from helm_rllib.envs.scenes.shapes import (
    BLACK,
    DARK_PAINT,
    FLAME,
    GLASS,
    LEAF,
    PAINT,
    STEEL,
    WHITE,
    WOOD,
    Shape,
    ball,
    block,
    both_sides,
    box,
    joined,
    lathe,
    rod,
)

_FUR, _MUZZLE, _YELLOW = (0.6, 0.38, 0.18), (0.9, 0.75, 0.55), (1.0, 0.86, 0.1)


def _wheels(places: tuple[float, ...], radius: float, side: float) -> Shape:
    return both_sides(*(rod((x, radius, side - 0.06), (x, radius, side + 0.02), radius, BLACK) for x in places))


def _mug() -> Shape:
    bend = [(0.3, 0.62, 0), (0.54, 0.58, 0), (0.56, 0.26, 0), (0.3, 0.16, 0)]
    handle = (rod(a, b, 0.055, PAINT, sides=5) for a, b in itertools.pairwise(bend))
    cup = lathe([(0.3, 0), (0.33, 0.76), (0.28, 0.76)], PAINT, 12)
    return joined(
        cup,
        lathe([(0.28, 0.76), (0.28, 0.6)], WHITE, 12),
        lathe([(0.28, 0.6), (0, 0.6)], (0.25, 0.13, 0.05), 12),
        *handle,
    )


def _candle() -> Shape:
    dish = lathe([(0.2, 0), (0.32, 0.07), (0, 0.07)], (0.85, 0.7, 0.25))
    wax, wick = rod((0, 0.05, 0), (0, 0.7, 0), 0.12, PAINT), rod((0, 0.7, 0), (0, 0.76, 0), 0.015, BLACK, sides=4)
    return joined(dish, wax, wick, lathe([(0, 0.74), (0.07, 0.82), (0, 1.02)], FLAME, 6))


def _hairdryer() -> Shape:
    barrel, back = rod((-0.25, 0.68, 0), (0.3, 0.68, 0), 0.2, PAINT, tip=0.14), ball((-0.25, 0.68, 0), 0.2, PAINT)
    nozzle, grip = (
        rod((0.3, 0.68, 0), (0.5, 0.68, 0), 0.12, BLACK, 0.09),
        rod((-0.26, 0, 0), (-0.14, 0.6, 0), 0.085, DARK_PAINT),
    )
    return joined(barrel, back, nozzle, grip, block((-0.1, 0.36, 0), (0.06, 0.1, 0.06), WHITE))


def _car() -> Shape:
    body, cabin = box((-0.5, 0.08, -0.22), (0.5, 0.26, 0.22), PAINT), box((-0.28, 0.26, -0.19), (0.2, 0.4, 0.19), GLASS)
    lamps, post = (
        block((0.5, 0.2, 0.14), (0.02, 0.06, 0.09), _YELLOW),
        block((-0.04, 0.33, 0.19), (0.04, 0.14, 0.02), PAINT),
    )
    roof = box((-0.3, 0.4, -0.2), (0.2, 0.44, 0.2), PAINT)
    return joined(body, cabin, roof, both_sides(lamps, post), _wheels((-0.3, 0.3), 0.11, 0.22))


def _bus() -> Shape:
    windows = (block((x, 0.38, 0), (0.13, 0.14, 0.37), GLASS) for x in np.linspace(-0.38, 0.34, 5))
    body, roof = (
        box((-0.5, 0.07, -0.175), (0.5, 0.5, 0.175), PAINT),
        box((-0.48, 0.5, -0.16), (0.48, 0.53, 0.16), WHITE),
    )
    return joined(
        body, roof, *windows, block((0, 0.37, 0), (1.02, 0.17, 0.29), GLASS), _wheels((-0.3, 0.3), 0.09, 0.18)
    )


def _train() -> Shape:
    boiler, funnel = (
        rod((-0.15, 0.33, 0), (0.46, 0.33, 0), 0.16, PAINT),
        rod((0.32, 0.45, 0), (0.32, 0.72, 0), 0.05, BLACK, 0.1),
    )
    cab, roof = (
        box((-0.48, 0.18, -0.18), (-0.14, 0.62, 0.18), PAINT),
        box((-0.52, 0.62, -0.21), (-0.1, 0.68, 0.21), BLACK),
    )
    base, window = (
        box((-0.5, 0.1, -0.17), (0.52, 0.19, 0.17), (0.8, 0.1, 0.1)),
        block((-0.31, 0.5, 0), (0.2, 0.15, 0.38), GLASS),
    )
    return joined(boiler, funnel, cab, roof, base, window, _wheels((-0.32, 0.02, 0.32), 0.12, 0.2))


def _rocket() -> Shape:
    hull, nose = (
        lathe([(0, 0.12), (0.12, 0.12), (0.18, 0.4), (0.15, 0.72)], WHITE),
        lathe([(0.15, 0.72), (0, 1.05)], PAINT),
    )
    fins = (
        rod((0.1 * x, 0.34, 0.1 * z), (0.3 * x, 0, 0.3 * z), 0.08, PAINT, 0.02, 4)
        for x, z in ((1, 0), (-1, 0), (0, 1), (0, -1))
    )
    return joined(hull, nose, *fins, rod((-0.18, 0.55, 0), (0.18, 0.55, 0), 0.07, (0.15, 0.35, 0.7)))


def _robot() -> Shape:
    leg, arm = (
        box((-0.08, 0, 0.04), (0.1, 0.3, 0.17), STEEL),
        rod((0, 0.6, 0.24), (0.1, 0.32, 0.33), 0.055, STEEL, sides=5),
    )
    body, head = (
        box((-0.13, 0.3, -0.21), (0.13, 0.65, 0.21), PAINT),
        box((-0.11, 0.67, -0.14), (0.11, 0.89, 0.14), STEEL),
    )
    aerial = rod((0, 0.89, 0), (0, 1, 0), 0.015, BLACK, sides=4), ball((0, 1, 0), 0.04, (0.9, 0.1, 0.1), 4)
    eye, panel = (
        block((0.11, 0.8, 0.065), (0.02, 0.07, 0.07), BLACK),
        block((0.13, 0.5, 0), (0.02, 0.14, 0.24), _YELLOW),
    )
    return joined(both_sides(leg, arm, eye), body, head, panel, *aerial)


def _helicopter() -> Shape:
    cabin, screen = ball((0.15, 0.3, 0), (0.28, 0.19, 0.18), PAINT), ball((0.27, 0.34, 0), (0.18, 0.13, 0.14), GLASS, 6)
    tail, fin = (
        rod((0, 0.33, 0), (-0.55, 0.38, 0), 0.07, PAINT, 0.03, 6),
        block((-0.54, 0.44, 0), (0.08, 0.22, 0.03), DARK_PAINT),
    )
    blades = block((0.12, 0.57, 0), (0.95, 0.02, 0.07), BLACK), block((0.12, 0.57, 0), (0.07, 0.02, 0.95), BLACK)
    skids = both_sides(
        block((0.15, 0.02, 0.15), (0.55, 0.04, 0.04), BLACK), block((0.15, 0.1, 0.13), (0.04, 0.16, 0.04), BLACK)
    )
    return joined(cabin, screen, tail, fin, *blades, skids, block((0.12, 0.52, 0), (0.04, 0.1, 0.04), BLACK))


def _airplane() -> Shape:
    body, cockpit = (
        ball((0, 0.2, 0), (0.52, 0.12, 0.11), WHITE),
        ball((0.26, 0.28, 0), (0.12, 0.07, 0.07), (0.15, 0.35, 0.7), 6),
    )
    wings, tail = block((0.06, 0.2, 0), (0.22, 0.03, 1), PAINT), block((-0.43, 0.24, 0), (0.12, 0.02, 0.38), PAINT)
    return joined(
        body, cockpit, wings, tail, block((-0.44, 0.36, 0), (0.13, 0.24, 0.03), PAINT), _wheels((0.1,), 0.07, 0.16)
    )


def _potted_plant() -> Shape:
    pot, soil = (
        lathe([(0.17, 0), (0.25, 0.38), (0.21, 0.38)], PAINT),
        lathe([(0.23, 0.35), (0, 0.35)], (0.2, 0.12, 0.06)),
    )
    tips = [(0.36 * np.cos(a), 0.72 + 0.07 * (i % 2), 0.36 * np.sin(a)) for i, a in enumerate(np.arange(6) * 1.05)]
    leaves = [ball(np.multiply(tip, (0.7, 0.95, 0.7)), (0.15, 0.1, 0.15), LEAF, 4) for tip in tips]
    return joined(
        pot,
        soil,
        *leaves,
        rod((0, 0.35, 0), (0, 0.8, 0), 0.03, LEAF, sides=4),
        ball((0, 0.88, 0), 0.14, (0.25, 0.68, 0.22), 6),
    )


def _ball() -> Shape:
    whole = ball((0, 0.4, 0), 0.4, PAINT, 12).reshape(-1, 3, 11)
    middle = whole[:, :, :3].mean(axis=1)
    whole[np.sin(3 * np.arctan2(middle[:, 2], middle[:, 0])) > 0, :, 6:9] = WHITE
    return whole.reshape(-1, 11)


def _book() -> Shape:
    covers = both_sides(
        box((-0.3, 0, 0.08), (0.3, 0.85, 0.11), PAINT), block((0, 0.6, 0.11), (0.4, 0.16, 0.01), _YELLOW)
    )
    return joined(
        covers,
        box((-0.32, 0, -0.11), (-0.28, 0.85, 0.11), DARK_PAINT),
        box((-0.28, 0.02, -0.08), (0.27, 0.82, 0.08), WHITE),
    )


def _boat() -> Shape:
    hull = lathe([(0.12, 0), (0.2, 0.2), (0, 0.2)], PAINT)
    hull[:, 0] *= 2.5
    sail = rod((-0.02, 0.28, 0), (0.1, 0.95, 0), 0.36, WHITE, 0, 4)
    sail[:, 2] *= 0.08
    return joined(hull, sail, rod((0.1, 0.2, 0), (0.1, 1, 0), 0.025, WOOD, sides=4))


def _lamp() -> Shape:
    base, shade = (
        lathe([(0.2, 0), (0.2, 0.05), (0.04, 0.1), (0.04, 0.55)], STEEL, 8),
        lathe([(0.36, 0.52), (0.18, 0.95)], PAINT),
    )
    return joined(
        base, shade, lathe([(0.18, 0.95), (0, 0.93)], (1, 0.97, 0.7)), lathe([(0, 0.53), (0.36, 0.52)], (1, 0.97, 0.7))
    )


def _teddy_bear() -> Shape:
    limbs = ball((0.2, 0.1, 0.2), (0.2, 0.1, 0.1), _FUR, 6), ball((0.08, 0.42, 0.28), (0.1, 0.15, 0.1), _FUR, 6)
    face = ball((0, 0.93, 0.17), (0.05, 0.09, 0.09), _FUR, 6), ball((0.19, 0.8, 0.08), 0.035, BLACK, 4)
    body, head = ball((0, 0.3, 0), (0.22, 0.3, 0.25), _FUR), ball((0.02, 0.74, 0), 0.21, _FUR)
    front = (
        ball((0.2, 0.7, 0), 0.09, _MUZZLE, 6),
        ball((0.28, 0.72, 0), 0.035, BLACK, 4),
        ball((0.12, 0.3, 0), (0.13, 0.18, 0.15), _MUZZLE, 6),
    )
    return joined(both_sides(*limbs, *face), body, head, *front, ball((0.1, 0.56, 0), (0.12, 0.04, 0.17), PAINT, 6))


def _rubber_duck() -> Shape:
    body, head = ball((-0.05, 0.24, 0), (0.4, 0.24, 0.3), _YELLOW), ball((0.17, 0.6, 0), 0.2, _YELLOW)
    beak, tail = (
        ball((0.39, 0.57, 0), (0.13, 0.045, 0.1), (1, 0.4, 0.05), 6),
        rod((-0.3, 0.3, 0), (-0.52, 0.52, 0), 0.13, _YELLOW, 0, 6),
    )
    side = (
        ball((0.29, 0.67, 0.12), 0.04, BLACK, 4),
        ball((-0.08, 0.28, 0.26), (0.22, 0.12, 0.07), PAINT, 6),
    )
    return joined(body, head, beak, tail, both_sides(*side))


_BUILDERS: dict[str, Callable[[], Shape]] = {
    "airplane": _airplane,
    "ball": _ball,
    "boat": _boat,
    "book": _book,
    "bus": _bus,
    "candle": _candle,
    "car": _car,
    "hairdryer": _hairdryer,
    "helicopter": _helicopter,
    "lamp": _lamp,
    "mug": _mug,
    "potted plant": _potted_plant,
    "robot": _robot,
    "rocket": _rocket,
    "train": _train,
    "teddy bear": _teddy_bear,
    "rubber duck": _rubber_duck,
}
KINDS = tuple(_BUILDERS)


@functools.cache
def object_shape(kind: str) -> Shape:
    """Still to be painted. The array is shared; do not change it."""
    return _BUILDERS[kind]()
