import torch

from helm_rllib.serving.model_store import ModelStore
from helm_rllib.serving.protocol import ModelSpec


def test_room_is_asked_for_the_token_embeddings_that_an_alignment_loads(models):
    asked = []
    store = ModelStore(torch.device("cpu"), 0, 0, lambda size, what: asked.append((size, what)))
    text = ModelSpec(models.clip, None, "float32", use="text")
    language = ModelSpec(models.gpt2, None, "float32", use="vocabulary")
    store.encoder(text)
    store.language_model(language)
    asked.clear()
    store.alignment(text, language, "procrustes")
    [(size, what)] = asked
    assert (size, what) == (store.tokens(language).nbytes, f"the token embeddings of {models.gpt2}")
