"""A GPU that runs out of memory, or is lost, gives errors, and the process goes on."""

import pytest

from support import BUILD, python_output

LIBRARY = BUILD / "lib/libfailing_webgpu.so"
START = f"""
import ctypes, itertools, numpy as np, onnx, kernelry
faults = ctypes.CDLL({str(LIBRARY)!r})
model = onnx.parser.parse_model('''<ir_version: 9, opset_import: ["" : 18]>
  g (int64[n] i) => (y) <float[3, 2] table = {{1, 2, 3, 4, 5, 6}}> {{ rows = Gather(table, i)  y = Neg(rows) }}''')
def load(device):
    return kernelry.InferenceSession(model.SerializeToString(), device)
def is_right(session):
    return session.run(None, {{"i": [2, 0]}})[0].tolist() == [[-5, -6], [-1, -2]]
def error_of(work):
    try:
        work()
    except kernelry.Error as error:
        return str(error)
"""


def with_faults(code):
    return python_output(START + code, env={"KERNELRY_WEBGPU_LIBRARY": str(LIBRARY)}, timeout=300)


def test_any_allocation_may_fail():
    code = """
for count in itertools.count():
    session = load(kernelry.Device("webgpu"))
    faults.fail_allocations_after(count)
    error = error_of(lambda: is_right(session))
    faults.fail_allocations_after(-1)
    assert is_right(session)
    if error is None:
        break
    assert "cannot allocate" in error, error
print(count)
"""
    assert int(with_faults(code)) > 4


@pytest.mark.parametrize("pending", [False, True])
def test_a_lost_device_gives_errors_and_opens_again(pending):
    code = f"""
session = load("webgpu")
assert is_right(session)
neg, x = kernelry.get_kernel("ai.onnx.Neg", device="webgpu"), session.device.tensor(np.ones(5, np.float32))
if {pending}:
    x = neg(x=x)["y"]
faults.lose_device()
for work in (x.numpy, lambda: is_right(session), session.device.synchronize, lambda: neg(x=np.ones(9, np.float32))):
    assert "lost" in str(error_of(work)), error_of(work)
del session, neg, x
print(is_right(load("webgpu")))
"""
    assert with_faults(code) == "True"
