"""`python benchmarks/episodic_memory.py`: a step of NGU's memory at 12,000 entries, against a plain search."""

import timeit

import numpy as np

from helm_rllib.exploration.episodic_memory import EpisodicMemory

ENTRIES, NEIGHBOURS, QUERIES = 12_000, 10, 50


def measure(name: str, width: int, distinct: int) -> None:
    generator = np.random.default_rng(0)
    table = generator.normal(size=(distinct, width)).astype(np.float32)
    entries, memory = table[np.arange(ENTRIES) % distinct], EpisodicMemory(ENTRIES)
    for entry in entries:
        memory.add(entry)
    queries = iter(np.tile(entries, (2, 1)))

    def ours() -> None:
        memory.nearest(query := next(queries), NEIGHBOURS)
        memory.add(query)

    def plain() -> None:
        np.partition(np.square(entries - next(queries)).sum(axis=1), NEIGHBOURS)

    fast, slow = (min(timeit.repeat(step, number=QUERIES, repeat=3)) / QUERIES for step in (ours, plain))
    print(f"{name}: {1000 * fast:.2f} ms a step, {slow / fast:.1f} times as fast as the plain search")


if __name__ == "__main__":
    measure("32 wide, all distinct", 32, ENTRIES)
    measure("768 wide, all distinct", 768, ENTRIES)
    measure("768 wide, 200 distinct", 768, 200)
