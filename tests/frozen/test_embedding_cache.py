import numpy as np
import torch

from helm_rllib.frozen.embedding_cache import EmbeddingCache, frame_key


def encode(frames):
    return frames.flatten(1).float()[:, :4]


def test_the_cache_is_exact_and_bounded():
    generator = np.random.default_rng(0)
    frames = generator.integers(0, 256, (30, 4, 4, 3), dtype=np.uint8)
    cache = EmbeddingCache(encode, max_bytes=3000)
    for _ in range(50):
        batch = frames[generator.integers(30, size=12)]  # more than the cache holds
        keys = [frame_key(frame) for frame in batch]
        found = cache.embed(keys, dict(zip(keys, batch, strict=True)))
        assert np.array_equal([found[key] for key in keys], encode(torch.from_numpy(batch)))
        assert len(cache) <= 8
    assert cache.encoded < 600


def test_a_repeated_frame_is_encoded_once():
    frame, cache = np.ones((4, 4, 3), np.uint8), EmbeddingCache(encode, 10**6)
    key = frame_key(frame)
    cache.embed([key, key], {key: frame})
    cache.embed([key], {})
    assert cache.encoded == 1


def test_keys_tell_apart_one_pixel_and_the_shape():
    frame = np.zeros((4, 8, 3), np.uint8)
    other = frame.copy()
    other[3, 7, 2] = 1
    assert len({frame_key(frame), frame_key(other), frame_key(frame.reshape(8, 4, 3))}) == 3
    assert frame_key(np.asfortranarray(other)) == frame_key(other)
