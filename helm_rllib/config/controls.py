"""An experiment's controls: each takes one part out, or puts a cheaper one in its place."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from helm_rllib.config.exploration import BonusSettings
from helm_rllib.config.memory import BagSettings, EncoderMemorySettings, GruSettings
from helm_rllib.config.schema import MODEL_KEYS, Experiment, without_prefixes

_BEYOND_A_BAG = {"trail": "the trail's recall of moves", "tape": "the tape's sense of time"}


@dataclass(frozen=True)
class Control:
    name: str
    part: str  # that it tests
    data: dict[str, Any]  # the whole experiment, which may not be valid
    has_random_weights: bool = False


def controls_of(experiment: Experiment) -> Iterator[Control]:
    """Those that apply. It imports no plug-in."""
    data, memory, bonus = experiment.model_dump(), experiment.memory, experiment.exploration
    if memory.method != "none":
        yield Control("no memory", "the memory", data | {"memory": {"method": "none"}})
    if memory.method not in ("none", "gru"):
        length = min(getattr(memory, "length", GruSettings().length), experiment.algorithm.rollout_length)
        shared = ("hidden_size", "skip_connection") if memory.method == "lstm" else ("skip_connection",)
        kept = {key: value for key, value in data["memory"].items() if key in shared}
        yield Control("gru", "the kind of memory", data | {"memory": {"method": "gru", "length": length, **kept}})
    if memory.method != "bag" and isinstance(memory, BagSettings | EncoderMemorySettings):
        bag = {"method": "bag"} | {key: data["memory"][key] for key in ("image_encoder", "image_size")}
        yield Control("bag", _BEYOND_A_BAG.get(memory.method, "the language model"), data | {"memory": bag})
    for models, keys in (("language model", {"language_model"}), ("encoders", {"image_encoder", "text_encoder"})):
        if (random := _with_random_weights(data, keys)) != data:
            yield Control(f"random {models}", f"the pretraining of the {models}", random, has_random_weights=True)
    if isinstance(bonus, BonusSettings) and not bonus.only_bonus:
        part = "the bonus, with its rescaling of the task's reward," if experiment.has_auto_weighting else "the bonus"
        yield Control("no bonus", part, data | {"exploration": {"method": "none"}})


def _with_random_weights(data: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    changed = copy.deepcopy(data)
    for section, key in MODEL_KEYS:
        if key in keys and (name := data[section].get(key)):
            changed[section][key] = "student:" * name.startswith("student:") + f"random:{without_prefixes(name)}"
    return changed
