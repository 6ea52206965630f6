"""GroupedMatMul, MoE and QMoE against NumPy in float64."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import kernelry
from one_node import assert_like_onnxruntime, in_session, pick, results, seeds
from support import BFLOAT16, UNARY, assert_close, float_types
from test_nbits import packed

PLAIN = {
    "relu": UNARY["ai.onnx.Relu"],
    "relu2": lambda x: np.maximum(x, 0) ** 2,
    "gelu": UNARY["com.microsoft.FastGelu"],
    "geglu": UNARY["com.microsoft.FastGelu"],
    "silu": lambda x: x * special.expit(x),
    "identity": lambda x: x,
}


def grouped(x, weights, bias, picks, x_error=0.0):
    """For x of (tokens, picks or 1, K) and weights of (groups, N, K): the products, and bounds of their errors."""
    x, w, bias = x.astype(np.float64)[..., None], weights.astype(np.float64)[picks], bias.astype(np.float64)[picks]
    unit = (np.sqrt(w.shape[-1]) + 4) * 2.0**-23
    error = np.abs(w) @ (unit * np.abs(x) + np.asarray(x_error)[..., None])
    return (w @ x)[..., 0] + bias, error[..., 0] + unit * np.abs(bias)


def quantized(rng, shape, dtype, bits, block, has_zeros):
    """Packed numbers, scales and zero points, and the weights that they stand for."""

    def pack(numbers):
        return packed(numbers.reshape(-1, numbers.shape[-1]), bits).reshape(*numbers.shape[:-1], -1)

    def spread(table):
        return np.repeat(table.astype(np.float64), block, -1) if block else table.astype(np.float64)[..., None]

    table = (*shape[:2], shape[2] // block) if block else shape[:2]
    numbers, scales = rng.integers(0, 2**bits, shape), (rng.uniform(0.1, 0.5, table) / 2**bits).astype(dtype)
    zeros = rng.integers(0, 2**bits, table) if has_zeros else np.full(table, 2 ** (bits - 1))
    return pack(numbers), scales, pack(zeros) if has_zeros else None, (numbers - spread(zeros)) * spread(scales)


@pytest.mark.parametrize("packs", [False, True])
def test_grouped_products(request, any_device, packs):
    for rng in seeds(request, any_device, 30, 2):
        groups, tokens, n = pick(rng, 1, 3, 11), pick(rng, 1, 2, 9, 70), pick(rng, 4, 20, 68)
        picks = rng.integers(0, groups, (tokens, pick(rng, 1, 2, 5)), pick(rng, np.int32, np.int64))
        dtype = pick(rng, *float_types(any_device)[: 3 if packs else 4])
        if packs:
            op, attrs = "kernelry.GroupedMatMulNBits", {"bits": pick(rng, 2, 4, 8), "block_size": pick(rng, 0, 16, 32)}
            k = pick(rng, 32, 96, 160) + (0 if attrs["block_size"] else pick(rng, 0, 16))
            b, scales, zeros, w = quantized(rng, (groups, n, k), dtype, *attrs.values(), pick(rng, False, True))
            inputs = {"B": b, "scales": scales, "zero_points": zeros}
        else:
            op, attrs, k = "ai.onnx.GroupedMatMul", {"transB": pick(rng, 0, 1)}, pick(rng, 0, 1, 7, 40, 64, 130)
            w = rng.standard_normal((groups, n := n - pick(rng, 0, 3), k)).astype(dtype)
            inputs = {"weights": w if attrs["transB"] else np.swapaxes(w, 1, 2)}
        x, bias = rng.standard_normal((tokens, k)).astype(dtype), rng.standard_normal((groups, n)).astype(dtype)
        has_bias = pick(rng, False, True)
        inputs |= {"A" if packs else "input": x, "group_indices": picks, "bias": bias if has_bias else None}
        # The smaller limit has the groups bound a few at a time.
        tunables = {"maxBindingBytes": pick(rng, 2**31, 2**13)}
        for y in results(rng, any_device, op, inputs, attrs, tunables=tunables):
            assert_close(y, *grouped(x[:, None], w, bias * has_bias, picks))


class Mixture:
    """A drawn call of MoE, or with `bits` of QMoE."""

    def __init__(self, rng, dtype, tokens, attrs, bits=None, block=0, zeros=False, fc3=False, weighted=False):
        self.op, self.attrs = "com.microsoft." + ("QMoE" if bits else "MoE"), dict(attrs)
        experts, hidden, inter = pick(rng, 4, 9, 20), pick(rng, 32, 96), 64
        x, logits = rng.standard_normal((*tokens, hidden)), rng.standard_normal((np.prod(tokens), experts))
        self.inputs = {
            "input": x.astype(dtype),
            "router_probs": (logits + 20 * attrs.get("use_sparse_mixer", 0)).astype(dtype),
        }
        self.layers, last = {}, {}
        shapes = [(inter * (2 if attrs.get("swiglu_fusion") else 1), hidden), (hidden, inter), (inter, hidden)]
        for name, shape in zip(["fc1", "fc2", "fc3"], shapes, strict=True):
            w, bias = (
                (rng.standard_normal((experts, *shape)) / 8).astype(dtype),
                rng.standard_normal((experts, shape[0])),
            )
            has_bias, own = pick(rng, False, True), {"experts_weights": w}
            if bits:
                own["experts_weights"], own["scales"], points, w = quantized(rng, w.shape, dtype, bits, block, zeros)
                last[f"{name}_zero_points"] = points if fc3 or name != "fc3" else None
            own["experts_bias"] = bias.astype(dtype) if has_bias else None
            self.inputs |= {f"{name}_{key}": x if fc3 or name != "fc3" else None for key, x in own.items()}
            self.layers[name] = w, bias.astype(dtype) * has_bias
        self.inputs |= last | ({"router_weights": rng.uniform(0.1, 1, logits.shape).astype(dtype)} if weighted else {})
        self.attrs |= ({"expert_weight_bits": bits} if bits else {}) | ({"block_size": block} if block else {})
        self.rounding = float(ml_dtypes.finfo(dtype).eps)

    def route(self):
        logits = self.inputs["router_probs"].astype(np.float64)
        picks = np.argsort(-logits, axis=1, kind="stable")[:, : self.attrs["k"]]
        if self.attrs.get("use_sparse_mixer"):
            shares = []
            for best in picks.T:
                top = logits[np.arange(len(logits)), best][:, None]
                shares.append(1 / np.where(top - logits > 0.02 * top, 0, np.exp(logits - top)).sum(1))
                logits[np.arange(len(logits)), best] = -np.inf
            return picks, np.transpose(shares)
        shares = np.take_along_axis(self.inputs.get("router_weights", special.softmax(logits, 1)), picks, 1)
        shares = shares.astype(np.float64)
        return picks, shares / shares.sum(1, keepdims=True) if self.attrs["normalize_routing_weights"] else shares

    def activate(self, gate, linear):
        if self.attrs["activation_type"] != "swiglu":
            return PLAIN[self.attrs["activation_type"]](gate) * linear
        limit = self.attrs.get("swiglu_limit", np.inf)
        after = self.attrs.get("swiglu_limit_after_activation")
        gate = gate if after else np.minimum(gate, limit)
        swish = np.minimum(gate * special.expit(self.attrs["activation_alpha"] * gate), limit if after else np.inf)
        return swish * (np.clip(linear, -limit, limit) + self.attrs["activation_beta"])

    def project(self, name, x, picks, x_error=0.0):
        """The result and a bound of its error, as one array. Each step rounds to the input's type."""
        if self.attrs.get("accuracy_level") == 4:
            x_error = x_error + 1.001 / 254 * (np.abs(x) + x_error).max(-1, keepdims=True)
        y, error = grouped(x, *self.layers[name], picks, x_error)
        return np.stack([y, error + self.rounding * np.abs(y)])

    def check(self, y):
        picks, shares = self.route()
        x = self.inputs["input"].astype(np.float64).reshape(len(picks), 1, -1)
        gate, linear = self.project("fc1", x, picks), (1, 0)
        if self.inputs["fc3_experts_weights"] is not None:
            linear = self.project("fc3", x, picks)
        elif self.attrs.get("swiglu_fusion"):
            gate, linear = (
                np.split(gate, 2, -1) if self.attrs["swiglu_fusion"] == 2 else (gate[..., ::2], gate[..., 1::2])
            )
        inter = self.activate(gate[0], linear[0])
        corners = [
            self.activate(gate[0] + i * gate[1], linear[0] + j * linear[1])
            for i, j in itertools.product([-1, 1], repeat=2)
        ]
        error = np.abs(corners - inter).max(0) + (1e-5 + self.rounding) * np.abs(inter) + 1e-6
        result, error = self.project("fc2", inter, picks, error)
        error += (1e-5 + self.rounding) * np.abs(result)
        assert y.dtype == self.inputs["input"].dtype
        assert_close(y, *((shares[..., None] * z).sum(1).reshape(self.inputs["input"].shape) for z in (result, error)))


def drawn_mixture(rng, packs):
    kind, sparse = pick(rng, "swiglu", "swiglu", "swiglu", *PLAIN), pick(rng, 0, 0, 0, 1)
    attrs = {"k": 2 if sparse else pick(rng, 1, 2, 4), "use_sparse_mixer": sparse, "activation_type": kind}
    attrs |= {"normalize_routing_weights": pick(rng, 0, 1)}
    attrs |= {"swiglu_fusion": pick(rng, 1, 2, int(kind == "geglu")) if kind.endswith("glu") else 0}
    if kind == "swiglu":
        attrs |= {"activation_alpha": 1.75, "activation_beta": 1.0}
        attrs |= pick(rng, {}, {"swiglu_limit": 0.5}, {"swiglu_limit": 0.5, "swiglu_limit_after_activation": 1})
    options = {"fc3": not attrs["swiglu_fusion"] and (kind == "swiglu" or pick(rng, False, True))}
    if packs:
        options |= {"bits": pick(rng, 2, 4, 8), "block": pick(rng, 0, 16, 32), "zeros": pick(rng, False, True)}
        options |= {"weighted": not sparse and pick(rng, False, True)}
        attrs |= {"accuracy_level": pick(rng, 0, 0, 4)}
    dtype = pick(rng, np.float32, np.float32, np.float16, BFLOAT16)
    return Mixture(rng, dtype, pick(rng, (1,), (1, 3), (2, 25)), attrs, **options)


@pytest.mark.parametrize("packs", [False, True])
def test_mixtures(request, device, packs):
    for rng in seeds(request, device, 40, 2):
        call = drawn_mixture(rng, packs)
        as_model = pick(rng, False, True)
        call.check(
            *(
                in_session(device, call.op, call.inputs, call.attrs)
                if as_model
                else results(rng, device, call.op, call.inputs, call.attrs)
            )
        )


SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.75,
    "activation_beta": 1.0,
    "swiglu_limit": 0.5,
}


@pytest.mark.parametrize(
    ("attrs", "options"),
    [
        *(({"activation_type": kind}, {}) for kind in ("relu", "gelu", "silu", "identity")),
        (SWIGLU, {}),
        (SWIGLU | {"normalize_routing_weights": 0}, {}),
        (SWIGLU | {"normalize_routing_weights": 0}, {"bits": 4, "weighted": True}),
        (SWIGLU, {"bits": 4}),
        (SWIGLU, {"bits": 8, "zeros": True}),
        (SWIGLU, {"bits": 4, "block": 32, "zeros": True}),
        (SWIGLU, {"bits": 4, "block": 16, "weighted": True}),
    ],
)
def test_onnxruntime_agrees(attrs, options):
    """Its QMoE normalizes a softmax on the CPU whatever the attribute says, so that is left out."""
    attrs = {"k": 2, "normalize_routing_weights": 1} | attrs
    call = Mixture(np.random.default_rng(0), np.float32, (7,), attrs, **options)
    assert_like_onnxruntime(call.op, call.inputs, call.attrs)


@pytest.mark.parametrize("bits", [None, 4])
def test_bits_do_not_depend_on_the_threads(bits):
    attrs = SWIGLU | {"k": 4, "normalize_routing_weights": 1}
    call = Mixture(np.random.default_rng(0), np.float32, (600,), attrs, bits)
    first, *others = (
        in_session(kernelry.Device("cpu", threads=n), call.op, call.inputs, call.attrs)[0] for n in (1, 2, 7)
    )
    call.check(first)
    assert all(y.tobytes() == first.tobytes() for y in others)
