import pickle

import numpy as np
import pytest

import kernelry
from support import BFLOAT16, LAYOUTS, python_output, random_array

X = np.float32([[1, -2], [3, -4]])


def test_keys_and_onnx_names_both_serve(device):
    gemm = kernelry.get_kernel("ai.onnx.Gemm", version=1, device=device)
    results = gemm(A=X, B=X, C=X)
    assert list(results) == ["y"]
    assert "Y" in results
    assert results.get("z") is None
    assert results["Y"].tolist() == gemm(a=X, b=X, bias=X)["y"].tolist() == (X @ X + X).tolist()
    assert kernelry.get_kernel("ai.onnx.Tanh", device=device)(input=X * 0)["output"].tolist() == [[0, 0], [0, 0]]
    assert kernelry.get_kernel("webgpu-kernels/ai.onnx.Add", device=device)(a=X, b=X)["c"].tolist() == (2 * X).tolist()
    assert pickle.loads(pickle.dumps(results))["y"].tolist() == results["y"].tolist()


def test_results_stay_on_the_device_when_an_input_does(device):
    relu = kernelry.get_kernel("ai.onnx.Relu", device=device)
    assert isinstance(relu(x=X)["y"], np.ndarray)
    y = relu(x=device.tensor(X))["y"]
    assert isinstance(y, kernelry.Tensor)
    assert (y.shape, y.dtype, y.numpy().tolist()) == ((2, 2), "float32", [[1, 0], [3, 0]])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, BFLOAT16])
def test_a_tensor_is_a_copy(device, layout, dtype):
    x = random_array(1, (3, 5, 7), dtype, layout)
    tensor = device.tensor(x)
    tensor.numpy()[:] = 0
    assert tensor.numpy().dtype == dtype
    np.testing.assert_array_equal(tensor.numpy(), x)


def test_reused_buffers_do_not_mix_calls_up(device):
    add = kernelry.get_kernel("ai.onnx.Add", device=device)
    total = device.tensor(np.zeros(5, np.float32))
    kept = []
    for i in range(700):
        total = add(a=total, b=np.full(5, i, np.float32) if i < 300 else kept[1])["c"]
        kept.append(total)
    assert kept[299].numpy()[0] == sum(range(300))
    assert total.numpy()[0] == sum(range(300)) + 400


def test_outputs_go_where_they_are_asked_to(device):
    add = kernelry.get_kernel("ai.onnx.Add", device=device)
    x = X.copy()
    assert add(a=x, b=x.T, outputs={"c": x})["c"] is x
    assert x.tolist() == (X + X.T).tolist()
    tensor = device.tensor(X)
    add(a=tensor, b=tensor, outputs={"C": tensor})
    assert tensor.numpy().tolist() == (2 * X).tolist()


class DlpackOnly:
    """As a PyTorch tensor looks from outside."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_other_kinds_of_array():
    relu = kernelry.get_kernel("ai.onnx.Relu", device="cpu")
    misaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 2)
    for x in (X.astype(">f4"), misaligned, X.tolist(), memoryview(X), DlpackOnly(X.T.copy().T)):
        assert relu(x=x)["y"].tolist() == [[1, 0], [3, 0]]


def test_explain_gives_reasons_and_shaders():
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device="webgpu")
    explanation = gemm.explain(a=X, b=X)
    assert {explanation["variant"], *explanation["passedOver"]} == {*gemm.variants(), "subgroup_matrix"}
    assert "needs the feature" in explanation["passedOver"]["subgroup_matrix"]
    assert "bAlong" in explanation["passedOver"]["matvec_k"]
    assert "@compute" in explanation["dispatches"][0]["wgsl"]


def test_auto_never_takes_a_gpu_in_software():
    in_software = kernelry.Device.shared("webgpu").info["adapterInfo"]["isFallbackAdapter"]
    assert kernelry.get_kernel("ai.onnx.Relu").device.kind == ("cpu" if in_software else "webgpu")


def test_default_limits_are_a_browsers(browser):
    assert browser.info["features"] == []
    assert browser.info["limits"]["maxStorageBufferBindingSize"] == 128 << 20
    assert browser.info["limits"]["maxComputeWorkgroupStorageSize"] == 16384


def test_the_gpus_driver_stays_loaded_between_devices():
    code = """
import kernelry
def libraries():
    return {line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}
device = kernelry.Device("webgpu")
loaded = libraries()
del device
print(loaded - libraries())
"""
    assert python_output(code) == "set()"


def test_threads_follow_the_affinity():
    code = """
import os, kernelry
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(kernelry.Device("cpu").info["threads"])
"""
    assert python_output(code) == "1"


def test_after_a_fork_the_cpu_works_and_the_gpu_says_why_not():
    code = """
import os, numpy as np, kernelry
x = np.ones((300, 300), np.float32)
cpu = kernelry.get_kernel("ai.onnx.Gemm", device=kernelry.Device("cpu", threads=4))
gpu = kernelry.get_kernel("ai.onnx.Relu", device=kernelry.Device("webgpu"))
cpu(a=x, b=x), gpu(x=x)
if os.fork() == 0:
    print(cpu(a=x, b=x)["y"].min(), flush=True)
    try:
        gpu(x=x)
    except kernelry.Error as error:
        print(error, flush=True)
    del cpu, gpu
    os._exit(0)
assert os.wait()[1] == 0
"""
    product, message = python_output(code, timeout=60).splitlines()
    assert product == "300.0"
    assert "does not survive fork()" in message


def test_a_program_may_end_while_the_gpu_works():
    code = """
import numpy as np, kernelry
gemm = kernelry.get_kernel("ai.onnx.Gemm", device="webgpu")
x = gemm.device.tensor(np.ones((256, 256), np.float32))
kept = [gemm(a=x, b=x) for _ in range(40)]
print("done")
"""
    assert python_output(code, timeout=120) == "done"


def test_explain_takes_an_opset():
    softmax, x = kernelry.get_kernel("ai.onnx.Softmax", device="webgpu"), np.ones((2, 3, 4), np.float32)
    old, new = (softmax.explain(x=x, attrs={"axis": 1}, opset=opset)["dispatches"] for opset in (12, 13))
    assert old != new
