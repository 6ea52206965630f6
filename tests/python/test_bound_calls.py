"""Kernel.bind(): a call that is checked once and started many times."""

import gc

import numpy as np
import pytest

import kernelry

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def kernel(name, device):
    return kernelry.get_kernel(f"ai.onnx.{name}", device=device)


def overwrite(device, tensor, array):
    kernel("Identity", device)(x=array, outputs={"y": tensor})


@pytest.mark.parametrize(
    ("name", "others", "expected"),
    [
        ("Neg", {}, np.negative),
        ("ReduceSum", {"axes": [0]}, lambda x: x.sum(0, keepdims=True)),
        ("Einsum", {"attrs": {"equation": "ij->j"}}, lambda x: x.sum(0)),
    ],
)
def test_each_start_reads_the_tensors_anew(device, name, others, expected):
    x = device.tensor(TABLE)
    call = kernel(name, device).bind(x=x, **others)
    for scale in range(4):
        overwrite(device, x, scale * TABLE)
        call.start()
        np.testing.assert_array_equal(call.wait()["y"].numpy(), expected(scale * TABLE))


def test_a_composition_keeps_its_temporaries_to_itself(device):
    scores, labels = device.tensor(TABLE), device.tensor(np.int64([0, 1, 2, 0]))
    loss = kernel("SoftmaxCrossEntropyLoss", device)
    call = loss.bind(scores=scores, labels=labels)
    for scale in range(4):
        overwrite(device, scores, scale * TABLE)
        others = [device.tensor(np.full(4, 7, np.float32)) for _ in range(8)]
        call.start()
        np.testing.assert_array_equal(call.wait()["y"].numpy(), loss(scores=scores, labels=labels)["y"].numpy())
        assert all((other.numpy() == 7).all() for other in others)
    overwrite(device, labels, np.int64([0, 5, 2, 0]))
    with pytest.raises(kernelry.Error, match="5"):
        call.start() or call.wait()


def test_arrays_on_the_host_stay_alive_and_are_read_anew(device):
    x, y = TABLE.copy(), np.zeros_like(TABLE)
    call = kernel("Add", device).bind(a=x, b=np.ones(3, np.float32), outputs={"y": y})
    gc.collect()
    for _ in range(3):
        x += 1
        call.start()
        assert call.wait()["y"] is y
        np.testing.assert_array_equal(y, x + 1)


def test_starts_follow_one_another(device):
    total = device.tensor(np.zeros_like(TABLE))
    call = kernel("Add", device).bind(a=total, b=device.tensor(TABLE), outputs={"y": total})
    for _ in range(300):
        call.start()
    np.testing.assert_array_equal(call.wait()["y"].numpy(), 300 * TABLE)


def test_a_fault_is_raised_once_though_good_runs_follow(device):
    at = device.tensor(np.int64([1]))
    call = kernel("Gather", device).bind(data=device.tensor(TABLE), indices=at)

    def gathered(*indices):
        for index in indices:
            overwrite(device, at, np.int64([index]))
            call.start()
        return call.wait()["y"].numpy()

    for wrong in (7, -9):
        np.testing.assert_array_equal(gathered(0, 1, 2), TABLE[[2]])
        with pytest.raises(kernelry.Error, match=f"ai.onnx.Gather: .*{wrong}"):
            gathered(1, wrong, 3)
    np.testing.assert_array_equal(gathered(3), TABLE[[3]])


def test_a_failed_start_leaves_no_results():
    at = np.int64([1, 2])
    call = kernel("Gather", "cpu").bind(data=TABLE, indices=at)
    call.start()
    at[1] = 9
    with pytest.raises(kernelry.Error, match="9"):
        call.start()
    with pytest.raises(kernelry.Error, match="last start failed"):
        call.wait()


def test_what_is_refused(device):
    with pytest.raises(kernelry.Error, match="depend on the data"):
        kernel("NonZero", device).bind(x=TABLE)
    with pytest.raises(kernelry.Error, match="its destination is"):
        kernel("Neg", device).bind(x=TABLE, outputs={"y": TABLE[:2].copy()})
    with pytest.raises(kernelry.Error, match="not been started"):
        kernel("Neg", device).bind(x=TABLE).wait()


@pytest.mark.parametrize(("dtype", "rows"), [("float32", 1 << 17), ("float16", (1 << 18) + 1), ("int64", 50_001)])
def test_a_large_tensor_is_copied_whole_before_each_update(device, dtype, rows):
    data = (np.arange(3 * rows) % 2000).astype(dtype).reshape(rows, 3)
    resident = device.tensor(data)
    call = kernel("ScatterND", device).bind(data=resident, indices=np.int64([[5]]), updates=np.ones((1, 3), dtype))
    for _ in range(3):
        data = data[::-1].copy()
        overwrite(device, resident, data)
        call.start()
        np.testing.assert_array_equal(call.wait()["y"].numpy(), np.where(np.arange(rows)[:, None] == 5, 1, data))
