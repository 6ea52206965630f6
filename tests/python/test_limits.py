"""Models that ask for too much are refused or cancelled, and the process goes on."""

import re
import threading

import numpy as np
import onnx
import pytest

import kernelry
from support import python_output

HEADER = '<ir_version: 9, opset_import: ["" : 20, "local" : 1]>\n'


def model_of(text):
    return onnx.parser.parse_model(HEADER + text).SerializeToString()


def with_sizes(body):
    return f"""g () => (y) <int64[3] huge = {{100000, 100000, 100}}, float[1, 1, 1] x = {{1}},
      int64 far = {{1000000000000}}> {{ {body} }}"""


def looping(count, condition, inner="w = Neg(v)"):
    return f"""g (float[1] x) => (y) <bool go = {{1}}, int64 many = {{1000000}},
      int64 endless = {{9223372036854775807}}> {{
      y = Loop ({count}, {condition}, x) <body = b (i, c, v) => (again, w) {{ again = Identity(c) {inner} }}> }}"""


def doubling_functions(depth):
    functions = [f"f{i} (a) => (b) {{ c = local.f{i + 1}(a)  b = local.f{i + 1}(c) }}" for i in range(depth)]
    functions.append(f"f{depth} (a) => (b) {{ b = Neg(a) }}")
    domain = '<domain: "local", opset_import: ["" : 20, "local" : 1]>\n'
    return "g (float[1] x) => (y) { y = local.f0(x) }" + "".join(domain + function for function in functions)


TOO_MUCH = {
    "a constant": (with_sizes("y = ConstantOfShape(huge)"), r"4\d{12} bytes"),
    "a broadcast": (with_sizes("wide = Expand(x, huge)  y = Neg(wide)"), r"4\d{12} bytes"),
    "tiles": (with_sizes("y = Tile(x, huge)"), r"4\d{12} bytes"),
    "an image": (with_sizes('y = Resize(x, "", "", huge)'), "memory|bytes"),
    "a range": (with_sizes("one = Constant <value_int = 1> ()  y = Range(one, far, one)"), "bytes"),
    "a square": (with_sizes("sizes = Mul(huge, far)  y = ConstantOfShape(sizes)"), "too many elements"),
    "no count and no condition": (looping('""', '""'), "more than 1048576 turns"),
    "an endless count": (looping("endless", '""'), "more than 1048576 turns"),
    "calls that double": (doubling_functions(40), "more than 1048576 nodes"),
    "a cycle": ("g (float[1] x) => (y) { y = Add(x, z)  z = Neg(y) }", "a cycle"),
}

CAPPED = """
import resource, kernelry, numpy
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
try:
    session = kernelry.InferenceSession({path!r}, {kind!r})
    session.run(None, {{each.name: [1.0] for each in session.get_inputs()}})
except kernelry.Error as error:
    print(error)
print(kernelry.get_kernel("ai.onnx.Neg", device={kind!r})(x=numpy.float32([2]))["y"])
"""


def outcome_under_a_cap(tmp_path, text, kind):
    (tmp_path / "model.onnx").write_bytes(model_of(text))
    *error, afterwards = python_output(
        CAPPED.format(path=str(tmp_path / "model.onnx"), kind=kind), timeout=120
    ).splitlines()
    assert afterwards == "[-2.]"
    return "".join(error)


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much_is_refused_under_a_cap(device, tmp_path, name):
    text, message = TOO_MUCH[name]
    assert re.search(message, outcome_under_a_cap(tmp_path, text, device.kind))


def test_a_tensor_that_only_the_cap_forbids(tmp_path):
    text = "g () => (y) <int64[1] sizes = {800000000}> { y = ConstantOfShape(sizes) }"
    assert "out of memory" in outcome_under_a_cap(tmp_path, text, "cpu")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("wide = Expand(x, huge)  y = ReduceSum(wide)", "at most 68719476736 elements"),
        (
            "six = Constant <value_ints = [1, 2, 3]> ()  theta = Expand(x, six)"
            "  size = Constant <value_ints = [1, 1, 1000000, 2000000000]> ()  y = AffineGrid(theta, size)",
            "since there are only",
        ),
    ],
)
def test_the_cpu_refuses_before_a_kernel_begins(tmp_path, body, message):
    assert message in outcome_under_a_cap(tmp_path, with_sizes(body), "cpu")


def test_a_condition_that_always_holds_meets_the_limit(tmp_path):
    assert "more than 1048576 turns" in outcome_under_a_cap(tmp_path, looping('""', "go"), "cpu")


NESTED = looping("many", '""', 'w = Loop (many, "", v) <body = d (j, e, u) => (f, t) { f = Identity(e)  t = Neg(u) }>')
# A product of 2⁴⁶ terms, of views that take no memory.
SLOW_PRODUCT = """g (float[1] x) => (y) <int64[2] wide = {1024, 67108864}, float[1] one = {1}> {
  a = Expand(SOURCE, wide)  b = Transpose(a)  y = MatMul(a, b) }"""


def test_a_loop_is_cancelled_from_another_thread(device):
    session = kernelry.InferenceSession(model_of(NESTED), device)
    with kernelry.Cancellation() as limit:
        threading.Timer(0.2, limit.cancel).start()
        with pytest.raises(kernelry.Error, match=r"it was cancelled$"):
            session.run(None, {"x": [1.0]})


def test_a_session_serves_again_after_its_time_was_up(device):
    text = """g (int64 n, float[1] x) => (y) {
      y = Loop (n, "", x) <body = b (i, c, v) => (again, w) { again = Identity(c)  w = Add(v, x) }> }"""
    session = kernelry.InferenceSession(model_of(text), device)
    with kernelry.Cancellation(seconds=0.01), pytest.raises(kernelry.Error, match=r"after the 0\.01 seconds allowed"):
        session.run(None, {"n": 1_000_000, "x": [1.0]})
    assert session.run(None, {"n": 3, "x": [1.0]})[0] == 4


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("source", ["x", "one"], ids=["in a run", "while constants fold"])
def test_one_long_kernel_is_cancelled(threads, source):
    model, device = model_of(SLOW_PRODUCT.replace("SOURCE", source)), kernelry.Device("cpu", threads=threads)
    with kernelry.Cancellation(seconds=0.2), pytest.raises(kernelry.Error, match="cancelled"):
        kernelry.InferenceSession(model, device).run(None, {"x": [1.0]})
    assert kernelry.get_kernel("ai.onnx.Neg", device=device)(x=np.ones(1 << 20, np.float32))["y"].sum() == -(1 << 20)


def test_a_cancellation_covers_only_its_thread():
    neg, results = kernelry.get_kernel("ai.onnx.Neg", device="cpu"), []
    x = np.ones(1 << 20, np.float32)
    with kernelry.Cancellation(seconds=0):
        other = threading.Thread(target=lambda: results.append(neg(x=x)["y"][0]))
        other.start()
        other.join()
        with pytest.raises(kernelry.Error, match="cancelled"):
            neg(x=x)
    assert results == [-1]
    with pytest.raises(kernelry.Error, match="seconds is -1"):
        kernelry.Cancellation(-1)


def test_ctrl_c_ends_a_run(device, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model_of(NESTED))
    code = f"""
import os, signal, threading, kernelry
signal.signal(signal.SIGINT, signal.default_int_handler)
session = kernelry.InferenceSession({str(tmp_path / "model.onnx")!r}, {device.kind!r})
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    session.run(None, {{"x": [1.0]}})
except KeyboardInterrupt:
    print("interrupted")
"""
    assert python_output(code, timeout=120) == "interrupted"
