"""Folding, dead nodes, views, shape arithmetic on the host, and stages."""

import numpy as np
import pytest
from onnx.numpy_helper import from_array

import kernelry
from graphs import Graph, operators


def test_constants_fold_and_dead_nodes_and_repeats_go(device):
    g = Graph()
    x = g.input(2, 3)
    g.Tanh(x)
    weights = g.Transpose(g.Sqrt(np.float32([[1, 4], [9, 16], [25, 36]])))
    twice = [g.Mul(g.Identity(g.Cast(x, to=1)), 2.0) for _ in range(2)]
    y = g.Reshape(g.Sub(g.Sub(*twice), weights), g.Shape(g.Transpose(x)))
    assert g.checked(y, device=device) == ["Mul", "Sub", "Sub", "Reshape"]


def test_nodes_that_only_look_alike_are_not_merged():
    g = Graph()
    x = g.input(3, 3)
    outputs = [g.Mul(x, 2.0), g.Mul(x, 3.0), g.Mul(x, np.float32([[[2]]])), g.Softmax(x, axis=0), g.Softmax(x, axis=1)]
    assert len(g.checked(*outputs)) == 5


def test_a_constant_that_would_grow_huge_is_not_folded():
    g = Graph()
    assert operators(g.session(g.ConstantOfShape([1 << 20, 1 << 20])).nodes()) == ["ConstantOfShape"]


def test_reshapes_transposes_and_slices_run_no_kernel(device):
    g = Graph()
    x = g.Unsqueeze(g.Transpose(g.Reshape(g.input(4, 6, 64), [4, 2, 3, 64]), perm=[2, 0, 1, 3]), [0])
    y = g.Neg(g.Expand(g.Slice(x, [1], [3], [2]), [2, 1, 1, 1, 1]))
    g.checked(y, device=device)
    assert operators(g.session(y, device=device).profile(g.feeds)) == ["Neg"]


def test_views_that_a_kernel_cannot_take_are_copied(device):
    g = Graph()
    x = g.input(5, 7)
    backward = g.Slice(x, [-1, 1], [-9, 6], [0, 1], [-2, 2])
    g.checked(g.Softmax(g.Transpose(x)), g.Reshape(g.Transpose(x), [-1]), backward, g.Neg(backward), device=device)


def test_shape_arithmetic_stays_on_the_host(device):
    g = Graph()
    x = g.input(2, 6, declared=["n", "m"])
    size = g.Gather(g.Shape(g.Neg(x)), [1])
    shape = g.Concat(g.Div(size, 2), g.Neg(g.ConstantOfShape(g.Shape(size), value=from_array(np.int64([1])))), axis=0)
    y = g.Mul(g.Reshape(x, shape), g.Sqrt(g.Cast(size, to=1)))
    session = g.session(y, g.Shape(y), device=device, fallback=False)
    assert [node["op"] for node in session.nodes() if node["device"] != "host"] == [
        f"ai.onnx.{op}" for op in ("Neg", "Reshape", "Mul")
    ]
    assert operators(session.profile(g.feeds)) == ["Mul"]
    for columns in (6, 10, 6):
        x = g.normal(2, columns)
        y, shape = session.run(None, {"x0": x})
        np.testing.assert_allclose(y, x.reshape(columns // 2, -1) * columns**0.5, rtol=1e-6)
        assert shape.tolist() == [columns // 2, 4]


def test_a_shape_may_depend_on_what_the_device_computes(device):
    g = Graph()
    x, lengths = g.input(9), g.input(value=np.float32([1, 2]))
    end = g.Cast(g.ReduceSum(lengths), to=7)
    session = g.session(g.Neg(g.Slice(g.Abs(x), [0], end)), device=device, fallback=False)
    for given in ([1, 2], [4, 4], [0, 0], [1, 2]):
        (y,) = session.run(None, {**g.feeds, "x1": np.float32(given)})
        assert y.tolist() == (-np.abs(g.feeds["x0"][: sum(given)])).tolist()


def test_float64_falls_back_to_the_cpu_with_a_warning():
    g = Graph()
    y = g.Abs(g.Cast(g.Sqrt(g.Cast(g.Abs(g.input(70)), to=11)), to=1))
    with pytest.warns(kernelry.FallbackWarning, match="WebGPU has no float64"):
        session = g.session(y, device="webgpu")
    assert [node["device"] for node in session.nodes()] == ["webgpu", "cpu", "cpu", "cpu", "webgpu"]
    np.testing.assert_allclose(session.run(None, g.feeds)[0], g.expected(y)[0], rtol=1e-6)
    with pytest.raises(kernelry.Error, match=r"'n1' \(ai.onnx.Cast\) cannot run on the GPU"):
        g.session(y, device="webgpu", fallback=False)


def test_scratch_is_reused_only_after_its_last_view_is_read(device):
    g = Graph()
    early = g.Transpose(g.Neg(g.input(64, 64)))
    y = g.input(64, 64)
    for _ in range(6):
        y = g.Tanh(y)
    g.checked(g.Sub(y, early), device=device)


def test_a_table_larger_than_a_binding_is_gathered(browser):
    table = np.arange(36_000 * 1024, dtype=np.int32).reshape(-1, 1024)
    indices = np.int64([0, 35_999, 17_999, 18_000, -2])
    y = kernelry.get_kernel("ai.onnx.Gather", device=browser)(data=table, indices=indices)["y"]
    assert (y == table[indices]).all()
