"""What stands in the streets and parks, at its real size."""

import functools

from helm_rllib.envs.scenes.objects import object_shape
from helm_rllib.envs.scenes.shapes import (
    BLACK,
    GLASS,
    LEAF,
    STEEL,
    WOOD,
    Shape,
    ball,
    both_sides,
    box,
    joined,
    lathe,
    placed,
    rod,
)

_RED, _STONE = (0.85, 0.1, 0.08), (0.75, 0.74, 0.7)


def _tree() -> Shape:
    crown = ball((0, 4.0, 0), (2.0, 1.7, 2.0), LEAF, 6), ball((0.7, 5.0, 0.4), 1.3, (0.28, 0.65, 0.2), 5)
    return joined(lathe([(0.3, 0), (0.2, 3)], (0.4, 0.26, 0.13), 5), *crown)


def _pine() -> Shape:
    tiers = (lathe([(0, y), (2.2 - 0.35 * y, y), (0, y + 2.6)], (0.08, 0.38, 0.2), 6) for y in (1.3, 2.8, 4.2))
    return joined(lathe([(0.25, 0), (0.2, 1.5)], (0.35, 0.22, 0.12), 5), *tiers)


def _bench() -> Shape:
    seat, back = box((-0.3, 0.45, -1), (0.3, 0.55, 1), WOOD), box((-0.36, 0.7, -1), (-0.28, 1.15, 1), WOOD)
    legs = box((-0.36, 0, 0.8), (0.26, 0.45, 0.9), BLACK), box((-0.4, 0, 0.8), (-0.34, 1.1, 0.9), BLACK)
    return joined(seat, back, both_sides(*legs))


def _fountain() -> Shape:
    basin, water = (
        lathe([(1.9, 0), (1.9, 0.7), (1.65, 0.7), (1.65, 0.5)], _STONE),
        lathe([(1.7, 0.55), (0, 0.55)], (0.2, 0.5, 0.9)),
    )
    bowl = lathe([(0.3, 0.5), (0.2, 1.5), (0.9, 1.8), (0, 1.8)], _STONE, 8)
    return joined(basin, water, bowl, lathe([(0.08, 1.8), (0.12, 2.5), (0.5, 2.7), (0, 3)], GLASS, 6))


def _hydrant() -> Shape:
    body = lathe([(0.26, 0), (0.18, 0.12), (0.18, 0.85), (0.25, 0.88), (0, 1.15)], _RED, 6)
    return joined(body, rod((0, 0.62, -0.34), (0, 0.62, 0.34), 0.1, _RED, sides=4))


def _street_lamp() -> Shape:
    return joined(
        lathe([(0.14, 0), (0.07, 4)], BLACK, 4),
        lathe([(0.1, 4), (0.35, 4.6)], (1.4, 1.35, 0.9), 4),
        lathe([(0.45, 4.6), (0, 4.9)], BLACK, 4),
    )


def _post_box() -> Shape:
    body = lathe([(0.35, 0), (0.35, 1.4), (0.42, 1.45), (0, 1.7)], _RED, 8)
    return joined(body, box((0.3, 1.1, -0.18), (0.37, 1.2, 0.18), BLACK))


def _crates() -> Shape:
    fruit = ((1, 0.55, 0.05), _RED, (0.45, 0.75, 0.15))
    heaps = (ball((0, 0.9, z), (0.42, 0.28, 0.42), colour, 5) for z, colour in zip((-0.9, 0, 0.9), fruit, strict=True))
    return joined(box((-0.45, 0, -1.4), (0.45, 0.9, 1.4), WOOD), *heaps)


def _cafe_table() -> Shape:
    table = lathe([(0.05, 0), (0.05, 0.8), (0.6, 0.8), (0.6, 0.86), (0, 0.86)], STEEL, 6)
    return joined(table, placed(object_shape("mug"), (0, 0.86, 0), 1.5, 0.7))


_BUILDERS = {
    "tree": _tree,
    "pine tree": _pine,
    "bench": _bench,
    "fountain": _fountain,
    "fire hydrant": _hydrant,
    "street lamp": _street_lamp,
    "post box": _post_box,
    "crates": _crates,
    "cafe table": _cafe_table,
    "flowers": lambda: placed(object_shape("potted plant"), scale=1.6),
    "toy": lambda: placed(object_shape("rocket"), scale=2.2),
    "car": lambda: placed(object_shape("car"), scale=4.0),
    "bus": lambda: placed(object_shape("bus"), scale=6.0),
}


@functools.cache
def prop(kind: str) -> Shape:
    """Still to be painted. The array is shared; do not change it."""
    return _BUILDERS[kind]()
