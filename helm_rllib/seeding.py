"""Independent random streams from one experiment seed.

RLlib seeds an env with seed + runner + slot, so neighbouring seeds would share most of their envs.
"""

import enum
import hashlib


class Stream(enum.IntEnum):
    TRAINING_ENV = 0
    TRAINING_ACTIONS = 1
    EVALUATION_ENV = 2
    EVALUATION_ACTIONS = 3
    CALIBRATION_ENV = 4
    CALIBRATION_ACTIONS = 5
    BRIDGE = 6
    BONUS = 7
    SHUFFLE = 8
    REPLAY = 9
    STUDENT = 10
    GROUNDING = 11


def derive_seed(seed: int, stream: Stream, *place: int) -> int:
    """A 32-bit seed (some envs accept no more) for one place, such as (runner, slot), in one stream."""
    text = ",".join(str(int(part)) for part in (seed, stream, *place))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "big")
