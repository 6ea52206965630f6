"""Calls with inputs by position: of a kernel's variants, and as a model of one node."""

import numpy as np
import onnxruntime

import kernelry
from graphs import Graph


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def seeds(request, device, on_cpu, on_gpu):
    """Generators, and fewer on WebGPU, where each draw compiles shaders."""
    count = (on_cpu if device.kind == "cpu" else on_gpu) * (15 if request.config.getoption("--full") else 1)
    return [np.random.default_rng([seed, *request.node.name.encode()]) for seed in range(count)]


def results(rng, device, op, inputs, attrs, **options):
    """The sole output of each variant on the CPU, and of one on WebGPU. Inputs that are None are left out."""
    kernel = kernelry.get_kernel(op, device=device)
    call = {key: x for key, x in inputs.items() if x is not None} | {"attrs": attrs} | options
    eligible = kernel.explain(**call)["eligible"]
    for variant in eligible if device.kind == "cpu" else [pick(rng, *eligible)]:
        (y,) = kernel(**call, variant=variant).values()
        yield np.asarray(y)


def model_of(op, inputs, attrs, outputs=1):
    """A model in which only the first input is not constant, and its feeds."""
    g, (domain, name) = Graph(), op.rsplit(".", 1)
    first, *others = ("" if x is None else x for x in inputs.values())
    names = getattr(g, name)(g.input(value=first), *others, outputs=outputs, **attrs)
    g.nodes[0].domain = domain.removeprefix("ai.onnx")
    model = g.model(*([names] if outputs == 1 else names))
    model.opset_import.add(domain="com.microsoft", version=1)
    model.ir_version = 10
    return model.SerializeToString(), g.feeds


def in_session(device, *call):
    model, feeds = model_of(*call)
    return kernelry.InferenceSession(model, device, fallback=False).run(None, feeds)


def in_onnxruntime(*call):
    model, feeds = model_of(*call)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def assert_like_onnxruntime(op, inputs, attrs, tolerance=1e-5):
    (ours,), (theirs,) = in_session("cpu", op, inputs, attrs), in_onnxruntime(op, inputs, attrs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(), strict=True)
