"""Runs the feed-forward block of a MiniLM layer (Gemm, Gelu, Gemm) on both back ends, beside ONNX Runtime."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

import kernelry
from measuring import gpu_and_name, milliseconds

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
HIDDEN, INNER = 384, 1536
# The name in this script, the name in the layer, and the shape. PyTorch stores weights as (out, in).
WEIGHTS = [
    ("w1", "intermediate.dense.weight", (INNER, HIDDEN)),
    ("b1", "intermediate.dense.bias", (INNER,)),
    ("w2", "output.dense.weight", (HIDDEN, INNER)),
    ("b2", "output.dense.bias", (HIDDEN,)),
]

Array = NDArray[Any]


def load_weights(layer: int) -> dict[str, Array]:
    try:
        path = hf_hub_download(MODEL, "model.safetensors")
    except Exception as error:  # the Hub's client has many ways to say that there is no network
        print(f"Cannot fetch {MODEL} ({type(error).__name__}), so the weights are seeded random numbers.")
        random = np.random.default_rng(0)
        return {name: random.normal(0, 0.05, shape).astype(np.float32) for name, _, shape in WEIGHTS}
    print(f"Weights: layer {layer} of {MODEL}")
    with safe_open(path, "numpy") as file:
        return {name: file.get_tensor(f"encoder.layer.{layer}.{stored}") for name, stored, _ in WEIGHTS}


def with_kernelry(device: kernelry.Device, weights: dict[str, Array]) -> Callable[[Array], Array]:
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device=device)
    gelu = kernelry.get_kernel("com.microsoft.Gelu", device=device)
    w1, b1, w2, b2 = (device.tensor(weights[name]) for name, _, _ in WEIGHTS)

    def block(x: Array) -> Array:
        # Results stay on the device when an input is there, until numpy() fetches the last.
        inner = gemm(a=x, b=w1, bias=b1, attrs={"transB": 1})["y"]
        y: kernelry.Tensor = gemm(a=gelu(x=inner)["y"], b=w2, bias=b2, attrs={"transB": 1})["y"]
        return y.numpy()

    return block


def with_onnxruntime(weights: dict[str, Array], threads: int) -> Callable[[Array], Array]:
    nodes = [
        helper.make_node("Gemm", ["x", "w1", "b1"], ["inner"], transB=1),
        helper.make_node("Gelu", ["inner"], ["active"]),
        helper.make_node("Gemm", ["active", "w2", "b2"], ["y"], transB=1),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["tokens", HIDDEN]) for name in "xy")
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "feed_forward", [x], [y], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda x: np.asarray(session.run(None, {"x": x})[0])


def in_float64(x: Array, weights: dict[str, Array]) -> Array:
    inner = x.astype(np.float64) @ weights["w1"].T + weights["b1"]
    active = 0.5 * inner * (1 + np.vectorize(math.erf)(inner / math.sqrt(2)))
    return np.asarray(active @ weights["w2"].T + weights["b2"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layer", type=int, default=0, choices=range(6))
    parser.add_argument("--tokens", type=int, default=128)
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")

    weights = load_weights(options.layer)
    # The block's input comes out of a layer norm, so unit normal numbers are of the right size.
    x = np.random.default_rng(1).standard_normal((options.tokens, HIDDEN), dtype=np.float32)
    expected = in_float64(x, weights)

    cpu = kernelry.Device("cpu")
    threads = cpu.info["threads"]
    blocks = {
        f"ONNX Runtime, CPU, {threads} threads": with_onnxruntime(weights, threads),
        f"kernelry, CPU, {threads} threads": with_kernelry(cpu, weights),
    }
    if found := gpu_and_name():
        blocks[f"kernelry, WebGPU, {found[1]}"] = with_kernelry(found[0], weights)

    print(f"\n{options.tokens} tokens, {HIDDEN} -> {INNER} -> {HIDDEN}, float32, from host input to host output")
    print(f"The largest output is {np.abs(expected).max():.3g}.\n\n{'':50}{'error vs float64':>17}{'time':>13}")
    for name, block in blocks.items():
        print(f"{name:50}{np.abs(block(x) - expected).max():17.1e}{milliseconds(partial(block, x)):10.3f} ms")


if __name__ == "__main__":
    main()
