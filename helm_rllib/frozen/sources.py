"""Where a model's files are: a built-in name, a hub id or a folder, each optionally behind `random:`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from helm_rllib.errors import UserError

RANDOM_PREFIX = "random:"
WEIGHT_FILES = ("model.safetensors", "open_clip_model.safetensors", "pytorch_model.bin", "open_clip_pytorch_model.bin")
LANGUAGE_MODEL_TYPES = ("gpt2", "transfo-xl")
_IMAGE_CONFIGS = ("open_clip_config.json", "preprocessor_config.json")
_ALTERNATIVES = (
    "Give a hub id (facebook/dinov2-small for images, distilbert/distilgpt2 for language), a folder with the "
    "model's files, or random:NAME for seeded random weights; `helm-rllib list` shows the built-in names"
)


@dataclass(frozen=True)
class BuiltIn:
    hub_id: str
    architecture: str  # open_clip's name for it, or transformers' model type
    megabytes: int  # of its weights in float32


BUILT_IN = {
    "clip-rn50": BuiltIn("timm/resnet50_clip.openai", "RN50-quickgelu", 410),
    "clip-vit-b-16": BuiltIn("timm/vit_base_patch16_clip_224.openai", "ViT-B-16-quickgelu", 600),
    "clip-vit-b-32": BuiltIn("timm/vit_base_patch32_clip_224.openai", "ViT-B-32-quickgelu", 605),
    "clip-vit-l-14": BuiltIn("timm/vit_large_patch14_clip_224.openai", "ViT-L-14-quickgelu", 1710),
    "transfo-xl-wt103": BuiltIn("transfo-xl/transfo-xl-wt103", "transfo-xl", 1140),
}


@dataclass(frozen=True)
class Source:
    name: str
    folder: Path | None  # None only for a built-in architecture with random weights
    revision: str | None = None  # the hub's commit
    architecture: str | None = None  # set for built-in names

    @property
    def random(self) -> bool:
        return self.name.startswith(RANDOM_PREFIX)

    @property
    def weights(self) -> Path:
        for file in WEIGHT_FILES:
            if self.folder and (self.folder / file).is_file():
                return self.folder / file
        raise cannot_load(self.name, f"it has none of {', '.join(WEIGHT_FILES)}")

    @property
    def expected_bytes(self) -> int:
        """About what loading takes; 0 for a random model whose size is unknown until it is built."""
        if not self.random:
            return self.weights.stat().st_size
        built_in = BUILT_IN.get(self.name.removeprefix(RANDOM_PREFIX))
        return built_in.megabytes * 10**6 if built_in else 0

    def config(self, file: str = "config.json") -> dict[str, Any]:
        """The content of one of the model's JSON files; empty if there is no such file."""
        if self.folder is None or not (self.folder / file).is_file():
            return {}
        try:
            return dict(json.loads((self.folder / file).read_text(encoding="utf-8")))
        except (ValueError, TypeError) as error:
            raise cannot_load(self.name, f"its {file} is not valid ({error})") from None


def cannot_load(name: str, cause: str) -> UserError:
    return UserError(f"cannot load the model {name}: {cause}. {_ALTERNATIVES}")


def locate(name: str, revision: str | None = None) -> Source:
    """Find a model's files, downloading those that are not in the hub's cache yet."""
    plain = name.removeprefix(RANDOM_PREFIX)
    wants_weights = plain == name
    if built_in := BUILT_IN.get(plain):
        folder = _download(name, built_in.hub_id, revision, wants_weights) if wants_weights else None
        return Source(name, folder, folder.name if folder else None, built_in.architecture)
    if Path(plain).is_dir():
        return Source(name, Path(plain))
    if plain.startswith(("/", ".", "~")) or plain.count("/") > 1:
        raise cannot_load(name, "there is no such folder")
    folder = _download(name, plain, revision, wants_weights)
    return Source(name, folder, folder.name)


def _download(name: str, hub_id: str, revision: str | None, wants_weights: bool) -> Path:
    """Fetch files one by one, since a repository may hold gigabytes in other formats.

    The hub client serves its cache when the hub is out of reach.
    """
    from huggingface_hub import hf_hub_download

    failures: list[BaseException] = []

    def fetch(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(hub_id, file, revision=revision)).parent
        except Exception as error:  # the hub client's errors share no base class
            failures.append(error.__cause__ or error)
            return None

    def first_of(files: tuple[str, ...]) -> Path:
        failures.clear()
        if folder := next(filter(None, map(fetch, files)), None):
            return folder
        cause = str(failures[0]).strip().partition("\n")[0][:160]
        raise cannot_load(name, f"it is not a folder, and the hub gave no {files[0]} for {hub_id} ({cause})")

    folder = first_of(("config.json", "open_clip_config.json"))
    revision = folder.name  # the other files must come from the same commit
    # Without a network, asking for a file that the cache lacks costs half a minute of retries.
    is_language_model = Source(name, folder).config().get("model_type") in LANGUAGE_MODEL_TYPES
    if not is_language_model and not any((folder / file).exists() for file in _IMAGE_CONFIGS):
        any(map(fetch, _IMAGE_CONFIGS))
    return first_of(WEIGHT_FILES) if wants_weights else folder
