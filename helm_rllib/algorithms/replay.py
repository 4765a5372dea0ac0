"""Prioritised replay of overlapping sequences.

Each observation is one entry of a ring, with the step that follows it and a link to the next entry of its episode. A
sequence is only its first entry and two lengths, so overlap and burn-in cost no memory.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

Columnar = Mapping[str, np.ndarray]
_SEQUENCE = np.dtype(
    [("first", np.int64), ("burn_in", np.int64), ("length", np.int64), ("priority", np.float64), ("stamp", np.int64)]
)
_MIN_PRIORITY = 1e-6


@dataclass
class _OpenEpisode:
    entries: deque[int]  # its newest, by their number among all entries ever
    steps: int = 0
    next_start: int = 0  # of its next sequence
    covered: int = 0  # steps that are in some sequence


@dataclass(frozen=True)
class Sample:
    """Each row's trained steps begin at column 0 of `inputs` and `steps`; its burn-in ends at the last of `earlier`."""

    rows: np.ndarray  # [B], for `set_priorities`
    weights: np.ndarray  # [B]
    earlier: dict[str, np.ndarray]  # [B, longest burn-in, ...], filled up in front with the first entry
    burn_ins: np.ndarray  # [B]
    inputs: dict[str, np.ndarray]  # [B, T + 1, ...]
    steps: dict[str, np.ndarray]  # [B, T]
    real: np.ndarray  # [B, T]


class SequenceReplay:
    def __init__(self, capacity: int, length: int, stride: int, burn_in: int) -> None:
        self._capacity, self._length, self._stride, self._burn_in = capacity, length, stride, burn_in
        self._inputs: dict[str, np.ndarray] = {}
        self._steps: dict[str, np.ndarray] = {}
        self._next = np.zeros(capacity, np.int64)  # by their number among all entries ever
        self._open: dict[str, _OpenEpisode] = {}
        self._sequences = np.zeros(0, _SEQUENCE)
        self._new: list[tuple[int, int, int, float, int]] = []
        self._oldest_restored = 0
        self.entries = self.steps = 0  # ever added
        self.env_steps = 0  # of the run, with which new sequences are stamped

    def __len__(self) -> int:
        """How many sequences can be drawn."""
        return len(self._settled())

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self._inputs.values(), *self._steps.values(), self._next))

    def add(self, episode: str, inputs: Columnar, steps: Columnar, is_done: bool) -> None:
        """A piece of an episode: observations [T + 1, ...], whose first is the earlier piece's last, and steps [T]."""
        count = len(next(iter(steps.values())))
        if count >= self._capacity:
            raise ValueError(f"a piece of {count} steps does not fit a replay of {self._capacity}")
        record = self._open.pop(episode, None)
        if record is None or record.entries[-1] < self.entries + count - self._capacity:
            record = _OpenEpisode(deque(maxlen=self._burn_in + self._length + 1))
            record.entries.extend(self._write({name: x[:1] for name, x in inputs.items()}).tolist())
        numbers = self._write({name: x[1:] for name, x in inputs.items()})
        before = np.append(record.entries[-1], numbers[:-1]) % self._capacity
        self._next[before] = numbers
        self._store(self._steps, steps, before)
        self.steps += count
        for number in numbers.tolist():
            record.entries.append(number)
            record.steps += 1
            if record.steps == record.next_start + self._length:
                self._close_sequence(record)
        if not is_done:
            self._open[episode] = record
        elif record.covered < record.steps:
            self._close_sequence(record)

    def sample(self, count: int, exponent: float, importance: float, generator: np.random.Generator) -> Sample:
        sequences = self._settled()
        chances = sequences["priority"] ** exponent
        rows = generator.choice(len(sequences), count, p=chances / chances.sum())
        weights = chances[rows] ** -importance
        chosen = sequences[rows]
        burn_ins, lengths, lead = chosen["burn_in"], chosen["length"], int(chosen["burn_in"].max())
        places = [chosen["first"] % self._capacity]
        for column in range(1 - lead, int(lengths.max()) + 1):
            following = self._next[places[-1]] % self._capacity
            places.append(np.where((column > -burn_ins) & (column <= lengths), following, places[-1]))
        earlier, trained = np.split(np.stack(places, axis=1), [lead], axis=1)
        return Sample(
            rows,
            (weights / weights.max()).astype(np.float32),
            {name: array[earlier] for name, array in self._inputs.items()},
            burn_ins,
            {name: array[trained] for name, array in self._inputs.items()},
            {name: array[trained[:, :-1]] for name, array in self._steps.items()},
            np.arange(lengths.max()) < lengths[:, None],
        )

    def set_priorities(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        """For the last sample, before anything more is added."""
        self._sequences["priority"][rows] = np.maximum(priorities, _MIN_PRIORITY)

    def contents(self, env_steps: int) -> dict[str, np.ndarray]:
        """All but the entries, without the sequences that came after `env_steps`. `held` is the entries' range."""
        sequences = self._settled()
        return {
            "sequences": sequences[sequences["stamp"] <= env_steps],
            "held": np.array([max(self._oldest_restored, self.entries - self._capacity), self.entries]),
            "steps": np.array(self.steps),
        }

    def piece(self, start: int, stop: int) -> dict[str, np.ndarray]:
        """A copy of the entries with these numbers."""
        numbers = np.arange(start, stop)
        rings = {"next": self._next}
        rings |= {f"inputs/{name}": ring for name, ring in self._inputs.items()}
        rings |= {f"steps/{name}": ring for name, ring in self._steps.items()}
        return {"numbers": numbers} | {name: ring[numbers % self._capacity] for name, ring in rings.items()}

    def restore(self, contents: Columnar, env_steps: int) -> None:
        """Into an empty replay of any capacity. Then give it each piece."""
        sequences = contents["sequences"]
        self._sequences = sequences[sequences["stamp"] <= env_steps]
        self._oldest_restored, self.entries = contents["held"].tolist()
        self.steps = int(contents["steps"])

    def restore_piece(self, piece: Columnar) -> None:
        fits = piece["numbers"] >= self.entries - self._capacity
        places = piece["numbers"][fits] % self._capacity
        self._next[places] = piece["next"][fits]
        for prefix, rings in (("inputs/", self._inputs), ("steps/", self._steps)):
            columns = {name.removeprefix(prefix): x[fits] for name, x in piece.items() if name.startswith(prefix)}
            self._store(rings, columns, places)

    def _write(self, inputs: Columnar) -> np.ndarray:
        numbers = self.entries + np.arange(len(next(iter(inputs.values()))))
        self.entries += len(numbers)  # first, so that an interrupted write has already retired what it overwrites
        self._store(self._inputs, inputs, numbers % self._capacity)
        return numbers

    def _store(self, rings: dict[str, np.ndarray], columns: Columnar, places: np.ndarray) -> None:
        for name, column in columns.items():
            if name not in rings:  # the system backs these zeros with memory only as they are written
                rings[name] = np.zeros((self._capacity, *column.shape[1:]), column.dtype)
            rings[name][places] = column

    def _close_sequence(self, record: _OpenEpisode) -> None:
        length, burn_in = record.steps - record.next_start, min(self._burn_in, record.next_start)
        self._new.append((record.entries[-1 - length - burn_in], burn_in, length, 0.0, self.env_steps))
        record.covered, record.next_start = record.steps, record.next_start + self._stride

    def _settled(self) -> np.ndarray:
        """New sequences get the highest priority there is, and overwritten ones go."""
        oldest = self.entries - self._capacity
        if self._new or (len(self._sequences) and self._sequences["first"].min() < oldest):
            new = np.array(self._new, _SEQUENCE)
            new["priority"] = self._sequences["priority"].max() if len(self._sequences) else 1.0
            sequences, self._new = np.concatenate([self._sequences, new]), []
            self._sequences = sequences[sequences["first"] >= oldest]
            # An episode whose runner died never ends.
            self._open = {name: record for name, record in self._open.items() if record.entries[-1] >= oldest}
        return self._sequences
