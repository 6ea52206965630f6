"""Variants that are composed of other operators."""

import json

import numpy as np
import pytest

import kernelry
from graphs import Graph
from support import LAYOUTS, random_array

STEPS = [
    {"op": "ai.onnx.Transpose", "inputs": ["B"], "outputs": ["B"], "when": "attrs.transB", "attrs": {"perm": [1, 0]}},
    {"op": "ai.onnx.MatMul", "inputs": ["A", "B"], "outputs": ["p"]},
    {"op": "ai.onnx.Mul", "inputs": ["p", {"value": "attrs.alpha", "dtype": "logicalDtypes.T"}], "outputs": ["Y"]},
    {"op": "ai.onnx.Clip", "inputs": ["Y", "", "Top"], "outputs": ["Y"]},
    {"op": "ai.onnx.Add", "inputs": ["p", "A"], "outputs": ["s"], "when": "present.Z"},
    {"op": "ai.onnx.Transpose", "inputs": ["s"], "outputs": ["Z"], "when": "present.Z"},
]


def package(folder, steps=STEPS, **fields):
    manifest = {
        "domain": "com.example",
        "name": "Scaled",
        "inputs": [
            {"role": "A", "dtype": "T"},
            {"role": "B", "dtype": "T"},
            {"role": "Top", "dtype": "T", "optional": True},
        ],
        "outputs": [
            {"role": "Y", "dtype": "T", "shape": "shapes.A"},
            {"role": "Z", "dtype": "T", "shape": "[shapes.A[1], shapes.A[0]]", "optional": True},
        ],
        "typeConstraints": {"T": ["float32"]},
        "attributes": {"alpha": 2.0, "transB": 0},
        "variants": [{"id": "composed", "backend": "any", "steps": steps}],
    }
    (folder / "manifest.json").write_text(json.dumps(manifest | fields))
    return str(folder)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_steps_views_constants_and_optional_ports(device, tmp_path, layout):
    kernel = kernelry.get_kernel(package(tmp_path), device=device)
    a, b = random_array(1, (3, 5), layout=layout), random_array(2, (5, 5), layout=layout)
    np.testing.assert_allclose(kernel(A=a, B=b)["Y"], 2 * a @ b, atol=1e-5)
    got = kernel(A=a, B=b, Top=np.float32(0.5), attrs={"transB": 1, "alpha": 3.0}, outputs={"Z": None})
    np.testing.assert_allclose(got["Y"], np.minimum(3 * a @ b.T, 0.5), atol=1e-5)
    np.testing.assert_allclose(got["Z"], (a @ b.T + a).T, atol=1e-5)
    assert kernel(A=a[:0], B=b)["Y"].shape == (0, 5)
    assert [step["operator"] for step in kernel.explain(A=a, B=b)["steps"]][:2] == ["ai.onnx.MatMul", "ai.onnx.Mul"]


@pytest.mark.parametrize("resident", [False, True])
def test_a_destination_may_be_an_input_that_a_later_step_reads(device, tmp_path, resident):
    kernel = kernelry.get_kernel(package(tmp_path), device=device)
    a, b = random_array(1, (3, 5)), random_array(2, (5, 5))
    memory = device.tensor(a) if resident else a.copy()
    z = kernel(A=memory, B=b, outputs={"Y": memory, "Z": None})["Z"]
    np.testing.assert_allclose(memory.numpy() if resident else memory, 2 * a @ b, atol=1e-5)
    np.testing.assert_allclose(z.numpy() if resident else z, (a @ b + a).T, atol=1e-5)


def test_in_a_model(device, tmp_path):
    g = Graph()
    x, w = g.input(3, 5), g.normal(5, 5)
    y, z = g.Scaled(g.Relu(x), w, outputs=2, domain="com.example")
    got = g.session(y, g.Neg(z), device=device, packages=[package(tmp_path)]).run(None, g.feeds)
    a = np.maximum(g.feeds[x], 0)
    np.testing.assert_allclose(got[0], 2 * a @ w, atol=1e-5)
    np.testing.assert_allclose(got[1], -(a @ w + a).T, atol=1e-5)


def test_a_steps_fault_is_the_calls(device, tmp_path):
    steps = [{"op": "ai.onnx.Gather", "inputs": ["A", {"value": [0, 7], "dtype": "'int32'"}], "outputs": ["Y"]}]
    folder = package(tmp_path, steps)
    a = random_array(1, (2, 2))
    with pytest.raises(kernelry.Error, match="7"):
        kernelry.get_kernel(folder, device=device)(A=a, B=a)
    g = Graph()
    y = g.Scaled(g.input(2, 2), a, domain="com.example")
    with pytest.raises(kernelry.Error, match="7"):
        g.session(y, device=device, packages=[folder]).run(None, g.feeds)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"op": "ai.onnx.Nope", "inputs": ["A"], "outputs": ["Y"]}, "ai.onnx.Nope: there is no such operator"),
        ({"op": "ai.onnx.Neg", "inputs": ["C"], "outputs": ["Y"]}, "'C' is neither an input nor"),
        ({"op": "ai.onnx.Neg", "inputs": ["A"], "outputs": ["y"]}, "no step gives the output Y"),
        ({"op": "ai.onnx.Neg", "inputs": ["B"], "outputs": ["Y"]}, r"give Y as float32 \[5, 5\], but it must be"),
        ({"op": "ai.onnx.Neg", "inputs": ["A", "B"], "outputs": ["Y"]}, "there are 2 inputs"),
        ({"op": "ai.onnx.Reshape", "inputs": ["A", "B"], "outputs": ["Y"]}, "must be known before a run"),
        ({"op": "ai.onnx.Neg", "input": ["A"], "outputs": ["Y"]}, "input"),
    ],
)
def test_mistakes(tmp_path, step, message):
    with pytest.raises(kernelry.Error, match=message):
        kernelry.get_kernel(package(tmp_path, [step]), device="cpu")(
            A=random_array(1, (3, 5)), B=random_array(2, (5, 5))
        )


def test_an_optional_output_before_a_required_one(device, tmp_path):
    outputs = [
        {"role": "Z", "dtype": "T", "shape": "[shapes.A[1], shapes.A[0]]", "optional": True},
        {"role": "Y", "dtype": "T", "shape": "shapes.A"},
    ]
    kernel = kernelry.get_kernel(package(tmp_path, outputs=outputs), device=device)
    a, z = random_array(0, (3, 3)), np.zeros((3, 3), np.float32)
    kernel(A=a, B=np.eye(3, dtype=np.float32))
    kernel(A=a, B=np.eye(3, dtype=np.float32), outputs={"Z": z})
    np.testing.assert_array_equal(z, 2 * a.T)
