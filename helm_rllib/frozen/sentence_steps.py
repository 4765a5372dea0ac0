"""From a text encoder's tokens to one embedding, as sentence-transformers' files say. A plain encoder is averaged."""

import torch
from torch import Tensor, nn

from helm_rllib.frozen.sources import Source
from helm_rllib.frozen.weights import read_weights, seeded_initialisation

_POOLINGS = {
    "mean": "mean",
    "cls": "first token",
    "max": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "first token",
    "pooling_mode_max_tokens": "max",
}
_ACTIVATIONS = {"Tanh": nn.Tanh, "Identity": nn.Identity}


class _Normalise(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x)


class SentenceSteps(nn.Module):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self._pooling, self.after, names = "mean", nn.Sequential(), []
        for kind, folder in source.modules():
            if kind == "Pooling":
                self._pooling = _pooling(source, f"{folder}/config.json")
            elif kind in ("Dense", "Normalize"):
                self.after.append(_dense(source, folder) if kind == "Dense" else _Normalise())
                names.append(kind.lower())
            elif kind != "Transformer":
                raise ValueError(f"its modules.json has a {kind} step, which is not supported")
        self.description = ", ".join([self._pooling, *names])

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """[B, T, D] and [B, T] -> [B, E]."""
        if self._pooling == "mean":
            pooled = (hidden * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        else:
            pooled = (
                hidden.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1)
                if self._pooling == "max"
                else hidden[:, 0]
            )
        return torch.as_tensor(self.after(pooled))


def _pooling(source: Source, file: str) -> str:
    """Version 6 names the mode, and earlier ones have a flag for each."""
    config = source.config(file)
    named = config.get("pooling_mode") or []
    flagged = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    modes = ([named] if isinstance(named, str) else named) or flagged
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        raise ValueError(f"its {file} must choose one of {', '.join(_POOLINGS)}")
    return _POOLINGS[modes[0]]


def _dense(source: Source, folder: str) -> nn.Module:
    config = source.config(f"{folder}/config.json")
    if (activation := config["activation_function"].rpartition(".")[2]) not in _ACTIVATIONS:
        raise ValueError(f"its Dense step has the activation {activation}, which is not supported")
    with seeded_initialisation():
        linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    if not source.random:
        files = [
            path for name in ("model.safetensors", "pytorch_model.bin") if (path := source.file(f"{folder}/{name}"))
        ]
        linear.load_state_dict({key.removeprefix("linear."): tensor for key, tensor in read_weights(files[:1]).items()})
    return nn.Sequential(linear, _ACTIVATIONS[activation]())
