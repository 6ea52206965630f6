import re

import numpy as np
import pytest

import kernelry
from support import python_output


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def huge(*shape):
    return np.broadcast_to(np.float32(1), shape)


GOOD = {"a": ones(2, 4), "b": ones(4, 3)}

BAD_CALLS = [
    ({"b": ones(3, 4)}, "a is [2, 4] and b is [3, 4], so their inner sizes 4 and 3 differ; did you mean transB=1?"),
    ({"attrs": {"transB": 1}}, "did you mean transB=0?"),
    ({"a": ones(4, 2)}, "did you mean transA=1?"),
    ({"b": None}, "the input b is missing"),
    ({"A": ones(2, 4)}, "a and A are the same input"),
    ({"bais": ones(3)}, "there is no input 'bais' (the operator takes a, b, bias, M, inFeatures, outFeatures)"),
    ({"transB": 1}, "transB is an attribute"),
    ({"b": ones(4, 3, dtype=np.float16)}, "a is float32 and b is float16"),
    ({"a": ones(2, 4, dtype=np.int16)}, "a is int16, but must be one of float32, float16, bfloat16, float64"),
    ({"a": ones(2, 4, dtype=np.complex64)}, "a must be an array of real numbers"),
    ({"a": object()}, "a must be an array of real numbers"),
    ({"a": [[1.0], [1.0, 2.0]]}, "a is a list that cannot be read"),
    ({"a": "text"}, "a must be a tensor"),
    ({"a": ones(*[1] * 9)}, "at most 8 axes"),
    ({"attrs": {"transb": 1}}, "did you mean transB?"),
    ({"attrs": {"alpha": "2"}}, 'the attribute alpha: expected a number, but got "2"'),
    ({"attrs": {"transA": 0.5}}, "expected an integer, but got 0.5"),
    ({"attrs": {"transA": 2**70}}, "does not fit 64 bits"),
    ({"attrs": [1]}, "attrs must be a dict"),
    ({"M": -1}, "M: expected 0 to 4294967295, but got -1"),
    ({"M": 3}, "M is 3, but"),
    ({"variant": "fastest"}, "there is no variant 'fastest'"),
    ({"tunables": {"part": 2}}, "did you mean parts?"),
    ({"outputs": {"z": ones(2, 3)}}, "there is no output 'z'"),
    ({"outputs": {"y": ones(3, 2)}}, "the output y is float32 [2, 3], but its destination is float32 [3, 2]"),
    ({"outputs": {"y": ones(3, 2).T}}, "must be dense"),
    ({"outputs": {"y": huge(2, 3)}}, "must be a writable"),
    ({"a": huge(2**30, 1), "b": huge(1, 2**30)}, "too many elements"),
    ({"a": huge(2**27, 1), "b": huge(1, 2**27)}, "bytes"),
]


@pytest.mark.parametrize(("change", "message"), BAD_CALLS, ids=[message[:40] for _, message in BAD_CALLS])
def test_a_bad_call_is_named_and_the_kernel_goes_on(device, change, message):
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device=device)
    with pytest.raises(kernelry.Error, match=rf"^ai\.onnx\.Gemm: .*{re.escape(message)}"):
        gemm(**{**GOOD, **change})
    assert (gemm(**GOOD)["y"] == 4).all()


def test_a_hint_comes_only_when_it_would_work():
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device="cpu")
    for call in ({"b": ones(3, 5)}, {"b": ones(3, 4), "bias": ones(4)}):
        with pytest.raises(kernelry.Error, match=r"differ$"):
            gemm(a=ones(2, 4), **call)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: kernelry.get_kernel("Gemm"), "did you mean ai.onnx.Gemm?"),
        (lambda: kernelry.get_kernel("ai.onnx.Gem"), "did you mean ai.onnx.Gemm?"),
        (lambda: kernelry.get_kernel(None), "must be text"),
        (lambda: kernelry.get_kernel("ai.onnx.Gemm", version=2), "there is no version 2"),
        (lambda: kernelry.get_kernel("ai.onnx.Gemm", device="cuda"), "must be 'cpu', 'webgpu' or 'auto'"),
        (lambda: kernelry.get_kernel("ai.onnx.Relu")(ones(1)), "passed by name"),
        (lambda: kernelry.get_kernel("ai.onnx.Relu")(x=ones(1))["z"], "there is no output 'z'"),
        (lambda: kernelry.get_kernel("ai.onnx.Relu", device="webgpu")(x=np.ones(1)), "WebGPU has no float64"),
        (lambda: kernelry.Device("cpu", threads=-1), "positive integer"),
        (lambda: kernelry.Device("cpu", isa="Z80"), "no instruction set 'Z80'"),
        (lambda: kernelry.Device("webgpu", limits="max"), "must be 'adapter' or 'default'"),
    ],
)
def test_other_mistakes(action, message):
    with pytest.raises(kernelry.Error, match=re.escape(message)):
        action()


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"KERNELRY_WEBGPU_LIBRARY": "/no/such.so"}, "cannot be loaded (/no/such.so"),
        ({"KERNELRY_WEBGPU_LIBRARY": "libm.so.6"}, "is not a WebGPU library"),
        ({"VK_DRIVER_FILES": "/no/such.json", "VK_ICD_FILENAMES": "/no/such.json"}, "found no adapter"),
    ],
)
def test_without_webgpu_the_cpu_serves_and_the_reason_is_given(environment, message):
    code = """
import kernelry
print(kernelry.get_kernel("ai.onnx.Relu")(x=[-1.0, 2.0])["y"])
print(kernelry.devices()[1]["error"])
try:
    kernelry.Device("webgpu")
except kernelry.Error as error:
    print(error)
"""
    result, listed, raised = python_output(code, env=environment).splitlines()
    assert result == "[0. 2.]"
    assert message in listed
    assert raised == listed
