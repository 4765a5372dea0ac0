"""One pool replica's env steps a second, for 1 to 64 clients, in Transformer-XL with random weights.

    python -m benchmarks.pool_clients [--device cuda] [--clients 1 4 16 64] [--lengths 16 256]

It downloads nothing, and needs only torch, safetensors, psutil and tqdm. Each client has 16 envs whose frames are in
the embedding cache. It calls the replica's server directly, so Ray's calls are not counted. Serving the clients
together takes turns with serving them one by one.
"""

import argparse
import json
import statistics
from collections.abc import Sequence

import numpy as np
import psutil
import torch

from benchmarks.machine import hardware, timed
from helm_rllib.frozen.devices import choose_device, native_precision, usable_memory
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.frozen.transformer_xl import WT103
from helm_rllib.serving.protocol import VECTOR, Models, ModelSpec, PoolFullError, Request, Session
from helm_rllib.serving.server import FrozenServer

ENVS = 16
ROUNDS = {"cpu": 3, "cuda": 30}


def opened_clients(server: FrozenServer, models: Models, clients: int) -> list[Request]:
    """A request of each, at a step by which its window is full."""
    embeddings = np.random.default_rng(0).standard_normal((ENVS, WT103["d_model"]), np.float32)
    frames: dict[bytes, np.ndarray | str] = {frame_key(each): each for each in embeddings}
    for client in range(clients):
        server.open(Session(f"client-{client}", models, ENVS), [])
    steps = np.full(ENVS, models.length)
    return [Request(f"client-{client}", steps, list(frames), [], frames) for client in range(clients)]


def serve(server: FrozenServer, batches: Sequence[Sequence[Request]]) -> None:
    for batch in batches:
        for reply in server.step_all(batch):
            if isinstance(reply, Exception):
                raise reply


def measure(server: FrozenServer, requests: Sequence[Request], device: torch.device) -> str:
    together = [requests]
    apart = [[request] for request in requests]
    serve(server, apart)  # this and the next record their graphs
    before = server.counters()["batches"]
    serve(server, together)
    steps = ENVS * len(requests)
    batch = steps / (server.counters()["batches"] - before)
    turns = [
        (timed(lambda: serve(server, together), device), timed(lambda: serve(server, apart), device))
        for _ in range(ROUNDS[device.type])
    ]
    rate = steps / statistics.median(seconds for seconds, _ in turns)
    ratio = statistics.median(one_by_one / seconds for seconds, one_by_one in turns)
    return f"{rate:,.0f} steps a second in batches of {batch:.0f}, {ratio:.2f}x as fast as one by one"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 16, 64])
    parser.add_argument("--lengths", type=int, nargs="+", default=[16, 256])
    options = parser.parse_args()
    if min(*options.clients, *options.lengths) < 1:
        parser.error("--clients and --lengths must be at least 1")
    device = choose_device(options.device)
    server = FrozenServer(device, usable_memory(device, psutil.virtual_memory().available), cache_bytes=10**7)
    precision = native_precision(device, is_language_model=True)
    language_model = ModelSpec("random:transfo-xl-wt103", None, precision, use="language")
    print(json.dumps(hardware(device) | {"precision": precision}))
    for length in options.lengths:
        for clients in options.clients:
            try:
                requests = opened_clients(server, Models(VECTOR, language_model, length=length), clients)
            except PoolFullError:
                print(f"length {length}, {clients} clients: their histories do not fit on this device")
            else:
                print(f"length {length}, {clients} clients: {measure(server, requests, device)}", flush=True)
            server.close("client-")


if __name__ == "__main__":
    main()
