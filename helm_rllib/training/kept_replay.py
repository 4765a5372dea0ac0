"""R2D2's replay across a resume. It may fill most of a node's memory, so it moves in pieces."""

import functools
import json
import logging
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from helm_rllib.agent.spec import AgentSpec
from helm_rllib.algorithms.replay import SequenceReplay
from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.errors import RunError, UserError
from helm_rllib.rllib.replay_size import entry_bytes
from helm_rllib.storage.checkpoints import Arrays
from helm_rllib.storage.files import replacing
from helm_rllib.storage.provenance import ONLY_LOGGED, changes, settings_of
from helm_rllib.training.trainer import Trainer

PIECE_BYTES = 2**26
_CONTENTS = "contents"


class KeptReplay:
    """It does nothing under another algorithm. The file's members are `LEARNER/PIECE/NAME`, and `about`."""

    def __init__(self, path: Path, trainer: Trainer, spec: AgentSpec) -> None:
        self._path = path
        self._trainer = trainer
        self._spec = spec
        self._learners = max(1, spec.experiment.resources.learners)
        is_r2d2 = isinstance(spec.experiment.algorithm, R2D2Settings)
        self._every = spec.experiment.checkpoints.replay_every_seconds if is_r2d2 else None
        self._saved_at = time.monotonic()
        self._saved_steps = trainer.progress["env_steps"]
        self._is_resumed = self._saved_steps > spec.experiment.grounding_steps

    @property
    def is_due(self) -> bool:
        return self._every is not None and time.monotonic() - self._saved_at >= self._every

    def save(self, env_steps: int) -> None:
        """As it was at the checkpoint of `env_steps`, even if a later iteration has begun to add to it."""
        if self._every is None or env_steps == self._saved_steps:
            return
        with replacing(self._path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, array in self._members(env_steps):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)
        self._saved_at = time.monotonic()
        self._saved_steps = env_steps

    def save_if_possible(self, env_steps: int) -> None:
        """For a run that is ending, perhaps because a learner has died. That error is the one to show."""
        try:
            self.save(env_steps)
        except RunError as error:
            logging.getLogger("helm_rllib").warning("the replay was not saved again, so any older one stays: %s", error)

    def restore(self, announce: Callable[[str], object]) -> None:
        settings = self._spec.experiment.algorithm
        if not isinstance(settings, R2D2Settings) or not self._is_resumed:
            return
        refill = f"learning goes on once it has {settings.learning_starts:,} new steps"
        if self._every is None:
            announce(f"the replay is not saved, without checkpoints.replay_every_seconds; {refill}")
        elif not self._path.exists():
            announce(f"no replay has been saved yet; {refill}")
        else:
            try:
                with np.load(self._path) as archive:
                    about = json.loads(archive["about"].item())
                    if changed := changes(about["settings"], self._shaping_settings()):
                        announce(f"the saved replay is not used, since {', '.join(changed)} has changed; {refill}")
                        return
                    self._fill(archive)
            except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError) as error:
                raise UserError(f"{self._path} is damaged ({error}); remove it, and the replay refills") from None
            announce(f"the replay goes on from {min(about['env_steps'], self._saved_steps):,} env steps")

    def _shaping_settings(self) -> dict[str, str]:
        settings = {key: text for key, text in settings_of(self._spec.experiment).items() if _shapes_a_step(key)}
        return settings | {"resources.learners": str(self._learners)}

    def _members(self, env_steps: int) -> Iterator[tuple[str, np.ndarray]]:
        yield "about", np.array(json.dumps({"env_steps": env_steps, "settings": self._shaping_settings()}))
        at_once = max(1, PIECE_BYTES // entry_bytes(self._spec.policy))
        for learner in range(self._learners):
            contents = self._ask(learner, SequenceReplay.contents, env_steps)
            yield from ((f"{learner}/{_CONTENTS}/{name}", array) for name, array in contents.items())
            oldest, end = contents["held"].tolist()
            for start in range(oldest, end, at_once):
                piece = self._ask(learner, SequenceReplay.piece, start, min(start + at_once, end))
                yield from ((f"{learner}/{start}/{name}", array) for name, array in piece.items())

    def _fill(self, archive: np.lib.npyio.NpzFile) -> None:
        parts = defaultdict(list)  # in the file's order, so a learner's contents come before its pieces
        for member in archive.files[1:]:
            learner, part, name = member.split("/", 2)
            parts[learner, part].append(name)
        for (learner, part), names in parts.items():
            arrays: Arrays = {name: archive[f"{learner}/{part}/{name}"] for name in names}
            if part == _CONTENTS:
                self._ask(int(learner), SequenceReplay.restore, arrays, self._saved_steps)
            else:
                self._ask(int(learner), SequenceReplay.restore_piece, arrays)

    def _ask(self, learner: int, method: Callable[..., Any], *arguments: Any) -> Any:
        [answer] = self._trainer.on_learners(functools.partial(_on_replay, method, arguments), only=[learner])
        return answer


def _shapes_a_step(key: str) -> bool:
    return key == "algorithm.gamma" or not key.startswith(("algorithm.", "env_steps", *ONLY_LOGGED))


def _on_replay(method: Callable[..., Any], arguments: tuple[Any, ...], learner: Any) -> Any:
    return method(learner.replay, *arguments)
