"""RNN, GRU and LSTM of drawn sizes and attributes against ONNX's equations in float64."""

import numpy as np
import pytest
from scipy.special import expit

import kernelry
from drawing import assert_all_close, draws_for, onnxruntime_outputs, pick, widened
from support import float_types, random_array

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
PORTS = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]
ALPHA, BETA = 0.25, 0.5
ACTIVATIONS = {
    "Sigmoid": expit,
    "Tanh": np.tanh,
    "HardSigmoid": lambda x: np.clip(ALPHA * x + BETA, 0, 1),
    "ScaledTanh": lambda x: ALPHA * np.tanh(BETA * x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Relu": lambda x: np.maximum(x, 0),
    "Affine": lambda x: ALPHA * x + BETA,
    "LeakyRelu": lambda x: np.where(x < 0, ALPHA * x, x),
    "ThresholdedRelu": lambda x: np.where(x < ALPHA, 0, x),
    "Elu": lambda x: np.where(x < 0, ALPHA * np.expm1(x), x),
    "Softplus": lambda x: np.logaddexp(x, 0),
}
BOUNDED = list(ACTIVATIONS)[:5]


def cell(xw, h, c, r, rb, p, functions, attrs):
    """One step. Everything has the gates as its first axis."""
    bound = attrs.get("clip", np.inf)
    f, g = (lambda x, i=i: functions[i](np.clip(x, -bound, bound)) for i in (0, 1))
    hr = r @ h + rb
    if len(r) == 1:
        return f(xw[0] + hr[0]), c
    if len(r) == 3:
        z, reset = f(xw[:2] + hr[:2])
        kept = reset * hr[2] if attrs.get("linear_before_reset") else r[2] @ (reset * h) + rb[2]
        return (1 - z) * g(xw[2] + kept) + z * h, c
    s = xw + hr
    i = f(s[0] + p[0] * c)
    c = (1 - i if attrs.get("input_forget") else f(s[2] + p[2] * c)) * c + i * g(s[3])
    return f(s[1] + p[1] * c) * functions[2](c), c


def reference(inputs, attrs):
    """In the layout 0."""
    t = widened(inputs)
    (steps, batch, _), (directions, sums, hidden) = t["X"].shape, t["R"].shape
    gates = sums // hidden
    names = attrs.get("activations", {1: ["Tanh"], 3: BOUNDED[:2], 4: [*BOUNDED[:2], "Tanh"]}[gates] * directions)
    functions = np.reshape([ACTIVATIONS[name] for name in names], (directions, -1))
    bias = t.get("B", np.zeros((directions, 2 * sums))).reshape(directions, 2, gates, hidden)
    peepholes = t.get("P", np.zeros((directions, 3 * hidden))).reshape(directions, 3, hidden)
    y, zeros = np.zeros((steps, directions, batch, hidden)), np.zeros((directions, batch, hidden))
    finals = np.zeros((2, *zeros.shape))
    for d, n in np.ndindex(directions, batch):
        state = t.get("initial_h", zeros)[d, n], t.get("initial_c", zeros)[d, n]
        times = range(t.get("sequence_lens", [steps] * batch)[n])
        r = t["R"][d].reshape(gates, hidden, hidden)
        for time in reversed(times) if d == 1 or attrs.get("direction") == "reverse" else times:
            xw = (t["W"][d] @ t["X"][time, n]).reshape(gates, hidden) + bias[d, 0]
            finals[:, d, n] = state = cell(xw, *state, r, bias[d, 1], peepholes[d], functions[d], attrs)
            y[time, d, n] = state[0]
    return {"Y": y, "Y_h": finals[0]} | ({"Y_c": finals[1]} if gates == 4 else {})


def layer(gates, steps, batch, features, hidden, directions=1, dtype=np.float32):
    shapes = {"X": (steps, batch, features), "B": (directions, 2 * gates * hidden)}
    shapes |= {"W": (directions, gates * hidden, features), "R": (directions, gates * hidden, hidden)}
    shapes |= {"initial_h": (directions, batch, hidden)}
    shapes |= {"initial_c": (directions, batch, hidden), "P": (directions, 3 * hidden)} if gates == 4 else {}
    scales = {"X": 1, "W": (features + 1) ** -0.5, "R": 0.5 * hidden**-0.5}
    return {n: (random_array(i, s) * scales.get(n, 0.5)).astype(dtype) for i, (n, s) in enumerate(shapes.items())}


def drawn(rng, gates, dtype):
    steps, batch, hidden = pick(rng, 1, 2, 7), pick(rng, 1, 3, 14), pick(rng, 1, 5, 32, 70)
    attrs = {"direction": pick(rng, "forward", "reverse", "bidirectional"), "hidden_size": hidden}
    directions = 1 + (attrs["direction"] == "bidirectional")
    inputs = layer(gates, steps, batch, pick(rng, 1, 4, 19), hidden, directions, dtype)
    inputs["sequence_lens"] = rng.integers(0, steps + 1, batch, np.int32)
    attrs |= pick(rng, {}, {"clip": 0.75})
    attrs |= {3: {"linear_before_reset": pick(rng, 0, 1)}, 4: {"input_forget": pick(rng, 0, 1)}}.get(gates, {})
    if pick(rng, False, True):
        attrs["activations"] = [pick(rng, *BOUNDED) for _ in range(directions * max(gates - 1, 1))]
        attrs |= {"activation_alpha": [ALPHA] * 6, "activation_beta": [BETA] * 6}
    return {name: x for name, x in inputs.items() if name in PORTS[:3] or pick(rng, False, True)}, attrs


def batch_first(tensors):
    axes = {"X": 1, "initial_h": 1, "initial_c": 1, "Y": 2, "Y_h": 1, "Y_c": 1}
    return {name: np.moveaxis(x, axes.get(name, 0), 0) for name, x in tensors.items()}


@pytest.mark.parametrize("name", GATES)
def test_drawn_layers(request, device, name):
    rng = np.random.default_rng(GATES[name])
    kernel = kernelry.get_kernel(f"ai.onnx.{name}", device=device)
    for draw in draws_for(request, device, 40, 2):
        inputs, attrs = drawn(rng, GATES[name], pick(rng, *float_types(device)))
        arrange = batch_first if draw % 2 else dict
        actual = kernel(**arrange(inputs), attrs=attrs | {"layout": draw % 2})
        assert_all_close(actual, arrange(reference(inputs, attrs)))


@pytest.mark.parametrize("name", GATES)
def test_what_the_specification_leaves_open_is_as_in_onnxruntime(name):
    rng = np.random.default_rng(0)
    for _ in range(10):
        inputs, attrs = drawn(rng, GATES[name], np.float32)
        actual = kernelry.get_kernel(f"ai.onnx.{name}", device="cpu")(**inputs, attrs=attrs)
        ports = PORTS if name == "LSTM" else PORTS[:6]
        for output, y in onnxruntime_outputs(f"ai.onnx.{name}", ports, inputs, list(actual), attrs).items():
            np.testing.assert_allclose(actual[output], y, atol=1e-5)


@pytest.mark.parametrize("names", [("Relu", "Affine"), ("LeakyRelu", "ThresholdedRelu"), ("Elu", "Softplus")])
def test_unbounded_activations(device, names):
    attrs = {"direction": "bidirectional", "activations": list(names)}
    attrs |= {"activation_alpha": [ALPHA] * 2, "activation_beta": [BETA]}
    for dtype in [np.float32] + [np.float64] * (device.kind == "cpu"):
        inputs = layer(1, 3, 2, 4, 9, 2, dtype)
        actual = kernelry.get_kernel("ai.onnx.RNN", device=device)(**inputs, attrs=attrs)
        assert_all_close(actual, reference(inputs, attrs))


@pytest.mark.parametrize("sizes", [(3, 2, 4, 260), (2, 31, 4, 260), (1000, 1, 1, 3)], ids=["wide", "many", "long"])
def test_layers_that_take_several_dispatches(browser, sizes):
    inputs = layer(3, *sizes)
    assert_all_close(kernelry.get_kernel("ai.onnx.GRU", device=browser)(**inputs), reference(inputs, {}))


@pytest.mark.parametrize("batch", [1, 7, 40])
def test_the_bits_do_not_depend_on_the_threads(batch):
    inputs = layer(3, 3, batch, 8, 260)
    one, three = (kernelry.get_kernel("ai.onnx.GRU", device=kernelry.Device("cpu", threads=n)) for n in (1, 3))
    np.testing.assert_array_equal(one(**inputs)["Y"], three(**inputs)["Y"])
    assert_all_close(three(**inputs), reference(inputs, {}))
