"""Where in a frame a goal's words are. Captions say only whether a word applies; a convolution has to find where."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.cores import sharing_cores
from helm_rllib.envs.goals import word_codes
from helm_rllib.frozen.student import convolution_block, resized, resized_sides
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.networks.distinct import distinct_frames
from helm_rllib.networks.encoder import Encoder
from helm_rllib.networks.state import copied, load_into
from helm_rllib.specs import Entry

MAPS, OTHER_WORDS = "goal_maps", "goal_rest"  # the policy's inputs
CONTEXT_WORDS = 5
_FROM_EACH_END = 3  # of a goal's grounded words
_CHANNELS = 2 * _FROM_EACH_END + 1 + CONTEXT_WORDS
_PREFIX = "grounder_"
_BLANK = word_codes("_")[0]
_FIRST_BIAS = -7.0  # about a hundred cells then sum to a low chance
_FLOOR, _UNIT, _CEILING = -5.0, 4.0, 2.0  # a logit of -5 reads 0, and one of 3 or more reads 2
_EPOCHS, _LEAST_UPDATES, _BATCH = 10, 60, 64
_TOP_RATE = 6e-3


def maps_entry(image: Entry) -> Entry:
    """[channels, rows, columns], with a cell for about 8 by 8 pixels."""
    return Entry("vector", (_CHANNELS, *(math.ceil(side // 2 / 4) for side in resized_sides(image.shape[:2]))))


def ends_in_view(maps: Tensor) -> Tensor:
    """How surely the frame shows the goal's first and last grounded word. [B, channels, rows, columns] -> [B, 2].

    It rises from 0 to 1 as the best cell's logit goes from -3 to 1.
    """
    return (maps[:, [0, _FROM_EACH_END]].amax(dim=(2, 3)) - 0.5).clamp(0, 1)


class Grounder(nn.Module):
    """A map of logits for each word. `asked` marks the words that goals use, and `context` lists some others."""

    def __init__(self, words: int, is_lowered: bool) -> None:
        super().__init__()
        self._is_lowered = is_lowered
        sizes = (3, 32, 4, 2), (32, 48, 3, 2), (48, 96, 3, 2), (96, 96, 3, 1)
        last = nn.Conv2d(96, words, 1)
        assert last.bias is not None
        nn.init.constant_(last.bias, _FIRST_BIAS)
        self.layers = nn.Sequential(*(layer for size in sizes for layer in convolution_block(*size)), last)
        self.codes = nn.Buffer(torch.zeros(words, 3, dtype=torch.int32))  # in lower case, capitalised and in capitals
        self.asked = nn.Buffer(torch.zeros(words, dtype=torch.bool))
        self.context = nn.Buffer(torch.full((CONTEXT_WORDS,), words))  # the number of words stands for none

    def name_words(self, words: Sequence[str], asked: Sequence[bool], context: Sequence[int]) -> None:
        spellings = [(word, word.capitalize(), word.upper()) for word in words]
        self.codes.copy_(torch.tensor([[word_codes(each)[0] for each in forms] for forms in spellings]))
        self.asked.copy_(torch.tensor(asked))
        self.context[: len(context)] = torch.tensor(context, dtype=torch.int64)

    def arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: array for name, array in copied(self.state_dict()).items()}

    @staticmethod
    def of(statistics: Mapping[str, np.ndarray], is_lowered: bool) -> "Grounder":
        own = {name.removeprefix(_PREFIX): array for name, array in statistics.items() if name.startswith(_PREFIX)}
        with seeded_initialisation():
            grounder = Grounder(max(1, len(own.get("asked", ()))), is_lowered)
        load_into(grounder, own)
        return grounder.eval().requires_grad_(False)

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 [B, H, W, 3] -> logits [B, words, rows, columns]."""
        with torch.autocast("cpu", torch.bfloat16, enabled=self._is_lowered):
            logits: Tensor = self.layers(resized(frames).permute(0, 3, 1, 2).float() / 127.5 - 1)
        return logits.float()

    def presence(self, frames: Tensor) -> Tensor:
        """Logits [B, words] that the frame's caption has each word."""
        return self(frames).flatten(2).logsumexp(dim=2)

    @torch.inference_mode()
    def inputs(self, frames: Sequence[np.ndarray], goals: np.ndarray) -> dict[str, np.ndarray]:
        """For frames and their goals' codes [B, W]: the maps, and the goals with a blank for each word that has one.

        The maps are of a goal's first three grounded words, its last three, any word that a goal may have, and the
        context. Where there is no such word they are 0.
        """
        table, places = distinct_frames(np.stack(frames))
        maps = ((self(table)[places] - _FLOOR) / _UNIT).clamp_(0, _CEILING)
        any_asked = (maps * self.asked[:, None, None]).amax(dim=1, keepdim=True)
        maps = torch.cat([maps, torch.zeros_like(any_asked)], dim=1)
        chosen = np.full((len(goals), 2, _FROM_EACH_END), len(self.asked))
        rest = goals.copy()
        codes = self.codes.numpy()
        for row, goal in enumerate(goals):
            at, words = (goal[goal > 0, None, None] == codes).any(axis=2).nonzero()
            shown = min(len(words), _FROM_EACH_END)
            chosen[row, :, :shown] = words[:shown], words[::-1][:shown]
            rest[row, at[:shown]] = rest[row, at[::-1][:shown]] = _BLANK
        of_the_goal = maps[torch.arange(len(maps))[:, None], torch.from_numpy(chosen).flatten(1)]
        return {MAPS: torch.cat([of_the_goal, any_asked, maps[:, self.context]], dim=1).numpy(), OTHER_WORDS: rest}


def fit_grounder(
    grounder: Grounder, frames: Tensor, labels: Tensor, may_flip: bool, progress: Callable[[range], Iterable[int]]
) -> None:
    """In place, on frames uint8 [N, H, W, 3] and labels bool [N, words]. It draws from torch's generator."""
    updates = max(_LEAST_UPDATES, math.ceil(_EPOCHS * len(frames) / _BATCH))
    optimiser = torch.optim.AdamW(grounder.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _TOP_RATE, total_steps=updates)
    for _ in progress(range(updates)):
        batch = torch.randint(len(frames), (_BATCH,))
        seen = frames[batch].flip(2) if may_flip and torch.rand(()) < 0.5 else frames[batch]
        with sharing_cores(), torch.enable_grad():
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(grounder.presence(seen), labels[batch].float()).backward()
            optimiser.step()
        schedule.step()
    grounder.eval().requires_grad_(False)


class MapNetwork(Encoder):
    """The policy's network for the maps. It cannot tell one word from another, so what it learns holds for all."""

    features = 128
    is_rowwise = True

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__(settings, entry)
        channels, *sides = entry.shape
        self.conv = nn.Conv2d(channels, 16, 3, padding=1)
        self.linear = nn.Linear(16 * math.prod(math.ceil(side / 2) for side in sides), self.features)
        self.norm = nn.LayerNorm(self.features)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x.contiguous(memory_format=torch.channels_last)).relu()
        return torch.relu(self.norm(self.linear(nn.functional.max_pool2d(x, 3, 2, 1).flatten(1))))
