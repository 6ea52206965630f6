"""MatMulBnb4, MatMulNBitsMlp and MatMulNBitsQkv against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import kernelry
from one_node import assert_like_onnxruntime, in_session, pick, results, seeds
from support import BFLOAT16, assert_close, random_array
from test_nbits import random_layer

BNB4 = "com.microsoft.MatMulBnb4"
DTYPES = (np.float32, np.float32, np.float16, BFLOAT16)
FP4 = np.outer([1, -1], [0, 0.0625, 8, 12, 4, 6, 2, 3]).ravel() / 12
# QLoRA's table, in its appendix E.
NF4 = [-1, -0.696192801, -0.525073051, -0.394917488, -0.284441382, -0.18477343, -0.091050036, 0]
NF4 += [0.0795803, 0.160930201, 0.246112302, 0.337915242, 0.440709829, 0.562617004, 0.722956836, 1]


def bnb4_call(rng, dtype):
    """The inputs, the attributes and the second factor."""
    n, k, block = pick(rng, 1, 7, 33, 80), pick(rng, 5, 48, 64, 128, 128, 384), pick(rng, 16, 32, 64, 128)
    attrs = {"N": n, "K": k, "block_size": block, "quant_type": pick(rng, 0, 1), "transB": pick(rng, 1, 1, 1, 0)}
    b, absmax = rng.integers(0, 256, -(-n * k // 2), np.uint8), rng.uniform(0, 2, -(-n * k // block)).astype(dtype)
    numbers = np.array([FP4, NF4])[attrs["quant_type"]][np.stack([b >> 4, b & 15], -1).ravel()[: n * k]]
    w = (numbers * np.repeat(absmax.astype(np.float64), block)[: n * k]).reshape(n, k)
    w = w.T if attrs["transB"] else w
    a = rng.standard_normal((*pick(rng, (1,), (1, 3), (7,), (2, 19)), len(w))).astype(dtype)
    return {"A": a, "B": b, "absmax": absmax}, attrs, w


def test_bnb4(request, any_device):
    for rng in seeds(request, any_device, 60, 2):
        inputs, attrs, w = bnb4_call(rng, pick(rng, *DTYPES))
        a = inputs["A"].astype(np.float64)
        for y in results(rng, any_device, BNB4, inputs, attrs):
            assert_close(y, a @ w, (np.sqrt(len(w)) + 4) * 2.0**-23 * (np.abs(a) @ np.abs(w)))


def test_onnxruntime_agrees_on_bnb4():
    for seed in range(20):
        inputs, attrs, _ = bnb4_call(np.random.default_rng(seed), np.float32)
        if attrs["transB"]:  # else its CPU kernel reads past the weights
            assert_like_onnxruntime(BNB4, inputs, attrs)


class Projections:
    """Drawn inputs, and the projections with bounds of their errors. Each step rounds to the inputs' type."""

    def __init__(self, rng, columns, normalizes, token=False):
        dtype, k = pick(rng, *DTYPES), 1056 if token else pick(rng, 32, 72)
        shape, bits = (*((1,) if token else pick(rng, (1, 1), (3,), (2, 9))), k), pick(rng, 4, 4, 2, 8)
        self.attrs = {"K": k, "bits": bits, "block_size": 32, "epsilon": 0.25}
        self.inputs = {"A": random_array(1, shape, dtype), "skip": None, "norm_scale": None}
        rounding = float(ml_dtypes.finfo(dtype).eps)
        self.sum = x = self.inputs["A"].astype(np.float64)
        self.skips = normalizes and pick(rng, False, True)
        if self.skips:
            self.inputs["skip"] = random_array(2, shape, dtype)
            self.sum = x = x + self.inputs["skip"].astype(np.float64)
        if normalizes:
            self.inputs["norm_scale"] = random_array(3, (k,), dtype)
            x = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25) * self.inputs["norm_scale"].astype(np.float64)
        self.results = []
        for name, n in columns.items():
            layer = random_layer(
                k, n, dtype, bits, bias=pick(rng, False, True), numbers=rng.integers(0, 2**bits, (n, -k // 32 * -32))
            )
            self.inputs |= {f"{name}_{key}": layer.inputs.get(key) for key in ("B", "scales", "bias")}
            y = x @ layer.weights + layer.inputs.get("bias", np.zeros(1)).astype(np.float64)
            self.results.append((y, (2e-6 + rounding) * (np.abs(x) @ np.abs(layer.weights) + np.abs(y))))

    def run(self, device, op, attrs, outputs):
        got = in_session(device, op, self.inputs, self.attrs | attrs, outputs + self.skips)
        if self.skips:
            assert_close(got.pop(), self.sum, 0)
        return got


def gated(gates, ups):
    """Each is a result with a bound of its error."""
    (gate, gate_error), (up, up_error) = gates, ups
    swish, swish_error = gate * special.expit(gate), 1.1 * gate_error + 3e-6 * np.maximum(np.abs(gate), 1)
    return swish * up, swish_error * (np.abs(up) + up_error) + np.abs(swish) * up_error


def test_mlp(request, device):
    for rng in seeds(request, device, 25, 1):
        call = Projections(rng, {"gate": 21, "up": 21}, pick(rng, False, True, True))
        (y,) = call.run(device, "com.microsoft.MatMulNBitsMlp", {"N": 21, "activation": "silu"}, 1)
        assert_close(y, *gated(*call.results))


@pytest.mark.parametrize("heads", [1, 3])
def test_qkv(request, device, heads):
    for rng in seeds(request, device, 12, 1):
        call = Projections(rng, {"q": 8 * heads, "k": 8, "v": 8}, True)
        got = call.run(device, "com.microsoft.MatMulNBitsQkv", {"Nq": 8 * heads, "Nkv": 8}, 3)
        for y, (exact, error) in zip(got, call.results, strict=True):
            assert_close(y, exact, error)


@pytest.mark.parametrize("seed", range(4))
def test_a_token_takes_one_dispatch(seed):
    rng = np.random.default_rng(seed)
    mlp = Projections(rng, {"gate": 21, "up": 21}, seed > 0, token=True)
    qkv = Projections(rng, {"q": 67, "k": 18, "v": 18}, True, token=True)
    for name, call, attrs in [("Mlp", mlp, {"N": 21, "activation": "silu"}), ("Qkv", qkv, {"Nq": 67, "Nkv": 18})]:
        kernel = kernelry.get_kernel(f"com.microsoft.MatMulNBits{name}", device="webgpu")
        arguments = {key: x for key, x in call.inputs.items() if x is not None} | {"attrs": call.attrs | attrs}
        assert len(kernel.explain(**arguments)["dispatches"]) == 1
        wanted = [gated(*call.results)] if name == "Mlp" else call.results
        for y, (exact, error) in zip(kernel(**arguments).values(), wanted, strict=True):
            assert_close(y, exact, error)
