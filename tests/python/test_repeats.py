"""From its third run a session on WebGPU repeats its steps' dispatches, which must follow each change."""

import numpy as np
import pytest

import kernelry
from graphs import Graph

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def lookup(device):
    g = Graph()
    x, at = g.input(value=TABLE), g.input(value=np.int64([0, 1]))
    y = g.CumSum(g.Gather(g.CumSum(x, np.int64(1)), at), np.int64(0))
    return g.session(y, device=device), x, at, y


def expected(table, at):
    return table.cumsum(1)[at].cumsum(0)


def test_other_feeds_and_other_bound_outputs(device):
    session, x, at, y = lookup(device)
    places = device.tensor(np.int64([3, 1]))
    for scale in range(3):
        table, memory = device.tensor(scale * TABLE), device.tensor(np.zeros((2, 3), np.float32))
        for _ in range(4):
            kernelry.get_kernel("ai.onnx.Neg", device=device)(x=table, outputs={"y": table})
            session.run([y], {x: table, at: places}, bind={y: memory})
            np.testing.assert_array_equal(memory.numpy(), expected(table.numpy(), [3, 1]))


def test_a_fault_between_good_runs(device):
    session, x, at, _ = lookup(device)
    places = device.tensor(np.int64([0, 0]))
    for index in (1, 2, 3, 0, 4, 1, 2, 3, -9, 2):
        kernelry.get_kernel("ai.onnx.Identity", device=device)(x=np.int64([index, 1]), outputs={"y": places})
        if 0 <= index < 4:
            np.testing.assert_array_equal(session.run(None, {x: TABLE, at: places})[0], expected(TABLE, [index, 1]))
            continue
        with pytest.raises(kernelry.Error, match=str(index)):
            session.run(None, {x: TABLE, at: places})


def test_after_a_larger_run_has_replaced_the_scratch_memory(device):
    g = Graph()
    x = g.input(value=TABLE)
    model = g.model(g.CumSum(g.CumSum(g.CumSum(x, np.int64(1)), np.int64(0)), np.int64(1)))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    session = kernelry.InferenceSession(model.SerializeToString(), device)
    for turn, rows in enumerate([4, 4, 4, 4, 300, 4, 4, 4, 300, 4]):
        table = np.full((rows, 3), turn, np.float32)
        np.testing.assert_array_equal(session.run(None, {x: table})[0], table.cumsum(1).cumsum(0).cumsum(1))
