"""Where a model's files are: a built-in name, a hub id or a folder, each optionally behind `random:`."""

import json
import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from helm_rllib.errors import UserError
from helm_rllib.uploads import within_upload

RANDOM_PREFIX = "random:"
STUDENT_PREFIX = "student:"
_OPEN_CLIP_CONFIG = "open_clip_config.json"
_OPEN_CLIP_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_ALTERNATIVES = (
    "Give a hub id (facebook/dinov2-small for images, distilbert/distilgpt2 for language), a folder with the "
    "model's files, or random:NAME for seeded random weights; `helm-rllib list` shows the built-in names"
)

Use = Literal["image", "text", "language", "vocabulary"]  # the last is a language model with the names of its tokens


@dataclass(frozen=True)
class BuiltIn:
    hub_id: str
    architecture: str  # open_clip's name for it, or transformers' model type
    megabytes: int  # of its weights in float32


BUILT_IN = {
    "clip-rn50": BuiltIn("timm/resnet50_clip.openai", "RN50-quickgelu", 410),
    "clip-rn101": BuiltIn("timm/resnet101_clip.openai", "RN101-quickgelu", 480),
    "clip-rn50x4": BuiltIn("timm/resnet50x4_clip.openai", "RN50x4-quickgelu", 715),
    "clip-rn50x16": BuiltIn("timm/resnet50x16_clip.openai", "RN50x16-quickgelu", 1165),
    "clip-rn50x64": BuiltIn("timm/resnet50x64_clip.openai", "RN50x64-quickgelu", 2495),
    "clip-vit-b-16": BuiltIn("timm/vit_base_patch16_clip_224.openai", "ViT-B-16-quickgelu", 600),
    "clip-vit-b-32": BuiltIn("timm/vit_base_patch32_clip_224.openai", "ViT-B-32-quickgelu", 605),
    "clip-vit-l-14": BuiltIn("timm/vit_large_patch14_clip_224.openai", "ViT-L-14-quickgelu", 1710),
    "clip-vit-l-14-336": BuiltIn("timm/vit_large_patch14_clip_336.openai", "ViT-L-14-336-quickgelu", 1715),
    "transfo-xl-wt103": BuiltIn("transfo-xl/transfo-xl-wt103", "transfo-xl", 1140),
}
_OF_THE_PAPERS = {*BUILT_IN, *(each.hub_id for each in BUILT_IN.values()), "google-bert/bert-base-uncased"}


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
    def layout(self) -> str:
        """The library that the files are for. A CLIP's repository may also hold other weights, for timm."""
        if self.architecture:
            return "transformers" if self.architecture == "transfo-xl" else "open_clip"
        if self.file(_OPEN_CLIP_CONFIG):
            return "open_clip"
        return "timm" if "architecture" in self.config() and "model_type" not in self.config() else "transformers"

    @property
    def model_type(self) -> str:
        return str(self.architecture or self.config().get("model_type") or self.config().get("architecture"))

    @property
    def has_text_tower(self) -> bool:
        return self.layout == "open_clip" or {"text_config", "vision_config"} <= self.config().keys()

    @property
    def weight_names(self) -> tuple[str, ...]:
        return _OPEN_CLIP_WEIGHTS if self.layout == "open_clip" else _WEIGHTS

    @property
    def weights(self) -> list[Path]:
        """One file, or the shards that an index names."""
        path = next(filter(None, map(self.file, self.weight_names)), None)
        if path is None:
            raise cannot_load(self.name, f"it has none of {', '.join(self.weight_names)}")
        if path.suffix != ".json":
            return [path]
        shards = {str(name) for name in self.config(path.name).get("weight_map", {}).values()}
        if not shards or any(Path(name).name != name for name in shards):
            raise cannot_load(self.name, f"its {path.name} must name files that lie beside it")
        return [path.with_name(name) for name in sorted(shards)]

    @property
    def expected_bytes(self) -> int:
        """About what loading takes; 0 for a random model whose size is unknown until it is built."""
        if not self.random:
            return sum(path.stat().st_size for path in self.weights if path.exists())
        built_in = BUILT_IN.get(self.name.removeprefix(RANDOM_PREFIX))
        return built_in.megabytes * 10**6 if built_in else 0

    def file(self, name: str) -> Path | None:
        return self.folder / name if self.folder and (self.folder / name).is_file() else None

    def config(self, file: str = "config.json") -> dict[str, Any]:
        """The content of one of the model's JSON files; empty if there is no such file."""
        return dict(self._json(file, dict))

    def modules(self) -> list[tuple[str, str]]:
        """The kind and folder of each step of a sentence-transformers model."""
        try:
            steps = [
                (each["type"].rpartition(".")[2], each.get("path", "")) for each in self._json("modules.json", list)
            ]
            if any(Path(folder).name != folder or folder == ".." for _, folder in steps):
                raise ValueError("a step's folder lies elsewhere")
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise cannot_load(self.name, f"its modules.json is not valid ({error})") from None
        return steps

    @property
    def vocabulary_names(self) -> tuple[str, ...]:
        """transformers read Transformer-XL's `vocab.bin` from the hub, and saved it as `vocab.pkl`."""
        return (
            ("vocab.bin", "vocab.json", "vocab.pkl")
            if self.model_type == "transfo-xl"
            else ("tokenizer.json", "vocab.json", "vocab.txt")
        )

    def _json(self, file: str, kind: type) -> Any:
        if (path := self.file(file)) is None:
            return kind()
        try:
            return kind(json.loads(path.read_text(encoding="utf-8")))
        except (ValueError, TypeError) as error:
            raise cannot_load(self.name, f"its {file} is not valid ({error})") from None


def labelled(name: str) -> str:
    """The name, for showing beside a figure. Any model but the papers' own is a stand-in."""
    if name.startswith(STUDENT_PREFIX):
        return f"a small student of {labelled(name.removeprefix(STUDENT_PREFIX))}"
    if name.startswith(RANDOM_PREFIX):
        return f"{name} (random weights)"
    return name if name in _OF_THE_PAPERS else f"{name} (stand-in)"


def cannot_load(name: str, cause: str) -> UserError:
    return UserError(f"cannot load the model {name}: {cause}. {_ALTERNATIVES}")


def locate(name: str, revision: str | None = None, use: Use = "image") -> Source:
    """Find the files that `use` needs, downloading those that are not in the hub's cache yet."""
    plain = name.removeprefix(RANDOM_PREFIX)
    if plain.startswith(STUDENT_PREFIX):
        raise UserError(
            f"{name} cannot load here: a student is fitted when a run starts, so {STUDENT_PREFIX} goes only once, at "
            f"the start of a run's image_encoder; name {plain.removeprefix(STUDENT_PREFIX)} itself"
        )
    if built_in := BUILT_IN.get(plain):
        source = Source(name, None, None, built_in.architecture)
        return source if source.random else _Download(source, built_in.hub_id, revision).run(use)
    if Path(plain).is_dir():
        return Source(name, Path(plain))
    if (meant := _spelt_our_way(plain)) != plain:
        raise UserError(f"the model {name} goes by another name here; write {name.removesuffix(plain)}{meant}")
    if place := within_upload(plain):
        raise UserError(
            f"the model {place} was uploaded with a job that has ended; run this in the folder that holds it"
        )
    if plain.startswith(("/", ".", "~")) or plain.count("/") > 1:
        raise cannot_load(name, "there is no such folder")
    return _Download(Source(name, None), plain, revision).run(use)


def is_downloaded(name: str) -> bool:
    """Whether the hub's cache has the weights of a built-in name or a hub id."""
    from huggingface_hub import try_to_load_from_cache

    hub_id = BUILT_IN[name].hub_id if name in BUILT_IN else name
    return any(isinstance(try_to_load_from_cache(hub_id, file), str) for file in (*_OPEN_CLIP_WEIGHTS, *_WEIGHTS))


def _spelt_our_way(name: str) -> str:
    """For the names of OpenAI's `clip` package, of open_clip and of the papers."""

    def bare(text: str) -> str:
        return re.sub(r"[^a-z0-9]|clip|openai|quickgelu|px", "", text.lower().replace("resnet", "rn"))

    ours = {bare(each): each for each in BUILT_IN}
    return ours.get(bare(name)) or re.sub(r"^(hf[-_]hub:|hf://|https://huggingface.co/)", "", name)


class _Download:
    """File by file, since a repository may hold gigabytes in other formats.

    The hub client serves its cache when the hub is out of reach, but takes half a minute to give up on a file that
    the cache lacks. So a file is not asked for if an alternative is there.
    """

    def __init__(self, source: Source, hub_id: str, revision: str | None) -> None:
        self._source, self._hub_id = replace(source, revision=revision), hub_id

    def run(self, use: Use) -> Source:
        is_clip = self._source.layout == "open_clip"
        folder = self._first_of((_OPEN_CLIP_CONFIG,) if is_clip else ("config.json", _OPEN_CLIP_CONFIG)).parent
        source = self._source = replace(self._source, folder=folder, revision=folder.name)  # all from one commit
        if source.layout == "timm" and "clip" in source.model_type:
            self._if_there(_OPEN_CLIP_CONFIG)
        if source.layout == "transformers":
            self._companions(use)
        if not source.random:
            self._first_of(source.weight_names)
            for shard in source.weights:
                self._first_of((shard.name,))
        return source

    def _companions(self, use: Use) -> None:
        source = self._source
        if use == "image":
            self._if_there("preprocessor_config.json")
        if use in ("vocabulary", "text"):
            self._first_of(source.vocabulary_names)
        if use == "text":
            if source.file("vocab.json") and not source.file("tokenizer.json"):
                self._if_there("merges.txt")
            self._if_there("tokenizer_config.json")
            self._if_there("modules.json")
            for kind, folder in source.modules():
                if kind in ("Pooling", "Dense"):
                    self._first_of((f"{folder}/config.json",))
                if kind == "Dense" and not source.random:
                    self._first_of((f"{folder}/model.safetensors", f"{folder}/pytorch_model.bin"))

    def _first_of(self, files: tuple[str, ...]) -> Path:
        from huggingface_hub import hf_hub_download

        if there := next(filter(None, map(self._source.file, files)), None):
            return there
        causes = []
        for file in files:
            try:
                return Path(hf_hub_download(self._hub_id, file, revision=self._source.revision))
            except Exception as error:  # the hub client's errors share no base class
                causes.append(error.__cause__ or error)
        cause = str(causes[0]).strip().partition("\n")[0][:160]
        raise cannot_load(
            self._source.name, f"it is not a folder, and the hub gave no {files[0]} for {self._hub_id} ({cause})"
        ) from causes[0]

    def _if_there(self, file: str) -> None:
        from huggingface_hub import try_to_load_from_cache

        if try_to_load_from_cache(self._hub_id, file, revision=self._source.revision) is not None:
            return  # it is there, or known to be absent
        try:
            self._first_of((file,))
        except UserError as error:
            if getattr(getattr(error.__cause__, "response", None), "status_code", None) != 404:
                logging.getLogger("helm_rllib").warning(
                    "the hub did not say whether %s has a %s, so it loads without one; if it has, its outputs are "
                    "not the published model's, and you should load it once with a connection",
                    self._hub_id,
                    file,
                )
