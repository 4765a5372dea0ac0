"""Our int8 layer against libraries' own, on one core, at the size of Transformer-XL's first feed-forward layer.

    pip install onnx onnxruntime
    python -m benchmarks.int8_libraries
    ONEDNN_MAX_CPU_ISA=AVX2 FBGEMM_ENABLE_INSTRUCTIONS=AVX2 python -m benchmarks.int8_libraries   # as without VNNI

ONNX Runtime has no such switch. "Neighbour" is how far a row's output moves when another row is made ten times larger.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from helm_rllib.frozen.layers import Int8Linear, weight_levels

ROWS, INPUTS, OUTPUTS = 16, 1024, 4096
LAYERS = 18  # together larger than the processor's cache, as in the model
ROUNDS = 20
Layer = Callable[[Tensor], Tensor]


def fbgemm(weight: Tensor) -> Layer:
    _, scale = weight_levels(weight)
    levels = torch.quantize_per_channel(weight, scale.double(), torch.zeros(OUTPUTS, dtype=torch.int64), 0, torch.qint8)
    torch.backends.quantized.engine = "fbgemm"
    packed = torch.ops.quantized.linear_prepack(levels, None)
    return lambda x: torch.ops.quantized.linear_dynamic(x, packed, False)


def onnx_runtime(weight: Tensor) -> Layer:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    levels, scale = weight_levels(weight)
    constants = {"levels": levels.T.numpy().astype(np.int8), "scale": scale.numpy()}
    graph = helper.make_graph(
        [helper.make_node("DynamicQuantizeMatMul", ["x", *constants], ["y"], domain="com.microsoft")],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [ROWS, INPUTS])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [ROWS, OUTPUTS])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=operators, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


BUILDERS: dict[str, Callable[[Tensor], Layer]] = {
    "Ours, with oneDNN's product": lambda weight: Int8Linear(weight, torch.zeros(OUTPUTS), "onednn"),
    "Ours, with our AVX2 product": lambda weight: Int8Linear(weight, torch.zeros(OUTPUTS), "ours"),
    "FBGEMM": fbgemm,
    "ONNX Runtime": onnx_runtime,
}


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    weights = torch.randn(LAYERS, OUTPUTS, INPUTS)
    x = torch.randn(ROWS, INPUTS)
    models = {name: [build(weight) for weight in weights] for name, build in BUILDERS.items()}
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(ROUNDS):
        for name, layers in models.items():
            started = time.process_time()
            for layer in layers:
                layer(x)
            seconds[name].append((time.process_time() - started) / LAYERS)
    louder = torch.cat([x[:-1], 10 * x[-1:]])
    print("| Layer | Milliseconds | Neighbour |\n|---|---|---|")
    for name, (layer, *_) in models.items():
        moved = (layer(louder)[0] - layer(x)[0]).norm() / layer(x)[0].norm()
        print(f"| {name} | {1000 * statistics.median(seconds[name]):.2f} | {moved:.1%} |")


if __name__ == "__main__":
    main()
