"""Nodes that work row by row get only the row that a Gather takes of their result."""

import numpy as np
import pytest

import kernelry
import llamas
from graphs import Graph, operators


def layer(g, shape=(2, "n", 8)):
    x = g.input(2, 5, 8, declared=shape)
    normed = g.LayerNormalization(x, g.normal(8), g.normal(8))
    gate = g.MatMul(normed, g.normal(8, 12))
    hidden = g.Mul(g.Mul(gate, g.Sigmoid(gate)), g.Add(g.input(1, 12), g.normal(12)))
    return g.Add(g.Add(g.MatMul(hidden, g.normal(12, 8)), x), g.input(5, 8)), hidden


def rows_multiplied(g, *outputs, device):
    g.checked(*outputs, device=device)
    steps = g.session(*outputs, device=device).profile(g.feeds, 0.001)
    return [step["inputs"][0][-2] for step in steps if "MatMul" in step["op"]]


@pytest.mark.parametrize("shape", [(2, 5, 8), (2, "n", 8)])
@pytest.mark.parametrize(("index", "axis"), [(-1, 1), (0, -2), ([-1], 1)])
def test_the_first_or_the_last_row(device, shape, index, axis):
    g = Graph()
    y, _ = layer(g, shape)
    if shape[1] == "n":  # as the other addend's rows, which must broadcast with it
        g.inputs[-1].type.tensor_type.shape.dim[0].dim_param = "n"
    assert rows_multiplied(g, g.Gather(y, np.int64(index), axis=axis), device=device) == [1, 1]


@pytest.mark.parametrize(("index", "axis"), [(2, 1), ([0, -1], 1), (0, 0), (-1, 2)])
def test_other_gathers_need_all_rows(device, index, axis):
    g = Graph()
    y, _ = layer(g, (2, 5, 8))
    assert rows_multiplied(g, g.Gather(y, np.int64(index), axis=axis), device=device) == [5, 5]


def test_a_result_that_is_needed_elsewhere_keeps_its_rows(device):
    g = Graph()
    y, hidden = layer(g, (2, 5, 8))
    assert rows_multiplied(g, g.Gather(y, np.int64(-1), axis=1), hidden, device=device) == [5, 1]


def test_nodes_that_mix_rows_keep_them(device):
    g = Graph()
    x = g.MatMul(g.input(2, 5, 8), g.normal(8, 8))
    y = g.MatMul(g.LayerNormalization(x, g.normal(5, 8), axis=1), g.normal(8, 4))
    assert rows_multiplied(g, g.Gather(y, np.int64(0), axis=1), device=device) == [5, 1]


def test_a_rank_that_only_the_run_tells(device):
    g = Graph()
    x = g.Squeeze(g.input(1, 5, 8, declared=("batch", 5, 8)))
    assert rows_multiplied(g, g.Gather(g.MatMul(x, g.normal(8, 4)), np.int64(0), axis=1), device=device) == [5]


def test_a_rank_that_the_width_of_indices_tells(device):
    g = Graph()
    x = g.GatherND(g.input(3, 4, 5, 8), g.input(value=np.int64([[0], [1]]), declared=(2, "k")))
    assert rows_multiplied(g, g.Gather(g.MatMul(x, g.normal(8, 4)), np.int64(-1), axis=1), device=device) == [5]


def test_the_last_layer_of_a_language_model():
    session = kernelry.InferenceSession(llamas.exported("tiny", "q4", llamas.PRUNED) / "model.onnx", "cpu")
    names = operators(session.nodes())
    after = names[len(names) - names[::-1].index("GroupQueryAttention") :]
    assert after.count("Slice") >= 1
    assert "Slice" not in after[after.index("GatedSwish") :]
