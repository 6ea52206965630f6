"""LinearAttention, GatedDeltaNet and their gate against the recurrence in float64, and against ONNX Runtime."""

import itertools

import numpy as np
from scipy.special import expit

import kernelry
from drawing import assert_all_close, draws_for, onnxruntime_outputs, pick, widened
from support import BFLOAT16

TYPES = [np.float32, np.float32, np.float16, BFLOAT16]
PORTS = ["query", "key", "value", "past_state", "decay", "beta"]
NET_PORTS = [*PORTS[:3], "cu_seqlens", "decay", "beta", "initial_state", "a_log", "dt_bias", "capture_count"]


def scan(q, k, v, state, decay, beta, scale):
    """One sequence, as [tokens, heads, size]: the outputs, the states from the first on, and the deltas."""
    heads, answers = v.shape[1], max(v.shape[1], q.shape[1])
    k, q = k.repeat(heads // k.shape[1], 1), q.repeat(answers // q.shape[1], 1)
    states, deltas = [state], v.copy()
    for t in range(len(v)):
        state = state if decay is None else state * np.exp(decay[t]).reshape(heads, -1, 1)
        if beta is not None:
            deltas[t] = beta[t, :, None] * (v[t] - np.einsum("hk,hkv->hv", k[t], state))
        states.append(state := state + k[t, :, :, None] * deltas[t, :, None])
    states = np.array(states)
    return scale * np.einsum("thk,thkv->thv", q, states[1:].repeat(answers // heads, 1)), states, deltas


def drawn_tokens(rng, lead, heads, depth, width, dtype):
    """The rule, and inputs with an axis for the heads of the queries, the keys and the values."""
    rule = pick(rng, "linear", "gated", "delta", "gated_delta", "gated_delta")
    inputs = {"query": rng.normal(size=(*lead, heads[0], depth)), "value": rng.normal(size=(*lead, heads[2], width))}
    inputs["key"] = rng.uniform(-1, 1, (*lead, heads[1], depth)) / depth**0.5
    if "gated" in rule:
        inputs["decay"] = -rng.random((*lead, heads[2], *pick(rng, (), (depth,))))
    if "delta" in rule:
        inputs["beta"] = rng.random((*lead, heads[2]))
    return rule, {name: x.astype(dtype) for name, x in inputs.items()}


def check_attention(rng, device, domain, batch, length):
    depth, width, dtype = pick(rng, 1, 8, 19, 32), pick(rng, 1, 8, 43, 64), pick(rng, *TYPES)
    heads = pick(rng, (1, 1, 1), (6, 2, 2), (2, 2, 4), *[(2, 1, 4), (4, 1, 2)] * (domain != "ai.onnx"))
    rule, inputs = drawn_tokens(rng, (batch, length), heads, depth, width, dtype)
    attrs = {"update_rule": rule, "q_num_heads": heads[0], "kv_num_heads": heads[2], "scale": pick(rng, 0.0, 0.5)}
    if domain == "ai.onnx" and heads[1] < heads[2]:
        attrs |= {"kv_num_heads": heads[1], "v_num_heads": heads[2]}
    window = 0 if domain == "ai.onnx" else pick(rng, 0, 0, 1, 4)
    past = np.zeros((max(window, 1), batch, heads[2], depth, width))
    given = {name: x.reshape(batch, length, np.prod(x.shape[2:])) for name, x in inputs.items()}
    if pick(rng, False, True, True):
        past = rng.normal(size=past.shape).astype(pick(rng, dtype, *TYPES))
        given["past_state"] = past if window else past[0]

    def sequence(b):
        t = {name: x[b] for name, x in widened(inputs).items()}
        state, scale = past[-1, b].astype(np.float64), attrs["scale"] or depth**-0.5
        return scan(t["query"], t["key"], t["value"], state, t.get("decay"), t.get("beta"), scale)[:2]

    y, states = map(np.array, zip(*map(sequence, range(batch)), strict=True))
    expected = {"output": y.reshape(batch, length, max(heads) * width), "present_state": states[:, -1]}
    if window:
        attrs["state_window"] = window
        slots = [states[:, max(length - back, 0)] * (back < max(length, 1)) for back in range(window)]
        expected["present_state"] = np.array(slots[::-1])
    if domain == "ai.onnx" and length < 50 and pick(rng, False, True):
        expected["states"] = states[:, 1:]
    op = f"{domain}.LinearAttention"
    actual = kernelry.get_kernel(op, device=device)(**given, attrs=attrs, outputs=dict.fromkeys(expected))
    assert_all_close(actual, expected)
    if domain != "ai.onnx" and not window and length and all(x.dtype == np.float32 for x in given.values()):
        assert_all_close(onnxruntime_outputs(op, PORTS, given, list(expected), attrs), expected)


def test_linear_attention(request, device):
    rng = np.random.default_rng(0)
    for draw in draws_for(request, device, 120, 4):
        check_attention(rng, device, ["ai.onnx", "com.microsoft"][draw % 2], pick(rng, 1, 2), pick(rng, 0, 1, 3, 37))


def net_reference(inputs, attrs, offsets):
    """For three axes, and an initial state."""
    t = widened(inputs)
    q, k, decay, beta = t["query"], t["key"], t.get("decay"), t.get("beta")
    if attrs["qk_l2_norm"]:
        q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-12) for x in (q, k))
    if decay is not None and decay.ndim == 2:
        decay = decay[..., None]
    if "a_log" in t:
        rate, x = np.exp(t["a_log"])[:, None], decay + t["dt_bias"].reshape(len(t["a_log"]), -1)
        decay = -rate * np.logaddexp(x, 0) if attrs["gate_activation"] == "softplus" else -5 * expit(rate * x)
    if beta is not None and attrs["beta_activation"] == "sigmoid":
        beta = expit(beta)
    results = {"output": [], "final_state": [], "state_update": []}
    for b, (start, end) in enumerate(itertools.pairwise(offsets)):
        own = [None if x is None else x[start:end] for x in (q, k, t["value"], decay, beta)]
        y, states, deltas = scan(*own[:3], t["initial_state"][b].swapaxes(1, 2), *own[3:], q.shape[-1] ** -0.5)
        capacity, factors = attrs["state_update_capacity"], []
        count = np.clip(t["capture_count"][b] if capacity else 0, 0, min(capacity, end - start))
        for x in (np.ones(y.shape[:2]) if decay is None else np.exp(own[3]), own[1], deltas):
            factors += [x[:count].ravel(), np.zeros((capacity - count) * np.prod(x.shape[1:]))]
        for name, x in zip(results, [y, states[-1].swapaxes(1, 2)[None], np.concatenate(factors)[None]], strict=True):
            results[name].append(x)
    return {name: np.concatenate(parts) for name, parts in results.items()}


def check_net(rng, device, lengths):
    heads, depth, width = pick(rng, (1, 1, 1), (2, 2, 4)), pick(rng, 3, 16, 21), pick(rng, 1, 8, 38)
    offsets, dtype = np.cumsum([0, *lengths], dtype=np.int32), pick(rng, *TYPES)
    rule, inputs = drawn_tokens(rng, (offsets[-1],), heads, depth, width, dtype)
    attrs = {"update_rule": rule, "qk_l2_norm": pick(rng, 0, 1), "beta_activation": pick(rng, "none", "sigmoid")}
    attrs["state_update_capacity"] = pick(rng, 0, 3)
    inputs["initial_state"] = rng.normal(size=(len(lengths), heads[2], width, depth)).astype(np.float32)
    if "decay" in inputs and pick(rng, False, True, True):
        attrs["gate_activation"] = pick(rng, "softplus", "sigmoid")
        inputs["a_log"] = rng.normal(size=heads[2]).astype(np.float32)
        inputs["dt_bias"] = rng.normal(size=pick(rng, heads[2], inputs["decay"].shape[1:])).astype(np.float32)
    if attrs["state_update_capacity"]:
        inputs["capture_count"] = rng.integers(-1, 5, len(lengths), np.int32)
    expected = net_reference(inputs, attrs, offsets)
    if len(set(lengths)) > 1:
        inputs["cu_seqlens"] = offsets
    if pick(rng, False, True):
        inputs["query"] = np.concatenate([inputs.pop(name).reshape(offsets[-1], -1) for name in PORTS[:3]], 1)
    op = "com.microsoft.GatedDeltaNet"
    actual = kernelry.get_kernel(op, device=device)(**inputs, attrs=attrs, outputs=dict.fromkeys(expected))
    assert_all_close(actual, expected)
    if dtype == np.float32:
        theirs = onnxruntime_outputs(op, NET_PORTS, inputs, list(expected), attrs)
        theirs["state_update"][expected["state_update"] == 0] = 0  # which is not specified
        for name, y in theirs.items():
            np.testing.assert_allclose(y, expected[name], 1e-4, 1e-4)  # its sigmoid is rough


def test_gated_delta_net(request, device):
    rng = np.random.default_rng(1)
    for _ in draws_for(request, device, 80, 3):
        check_net(rng, device, pick(rng, [1], [1, 1, 1], [5, 5], [2, 0, 35, 1]))


def test_a_long_sequence_takes_several_dispatches(browser):
    ones = np.ones((2100 + 3, 1, 1), np.float32)
    kernel = kernelry.get_kernel("com.microsoft.GatedDeltaNet", device=browser)
    inputs = {"query": ones, "key": ones, "value": ones, "cu_seqlens": np.int32([0, 3, 2103])}
    actual = kernel(**inputs, attrs={"update_rule": "linear"}, outputs={"final_state": None})
    assert actual["output"].ravel().tolist() == [*range(1, 4), *range(1, 2101)]
    assert actual["final_state"].ravel().tolist() == [3, 2100]


def test_the_gate(device):
    rng = np.random.default_rng(2)
    op = "com.microsoft.LinearAttentionGate"
    shapes = {"a": (2, 9, 6), "dt_bias": 6, "decay_scale": 6, "b": (2, 9, 6)}
    inputs = {name: 4 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    for dtype in (np.float32, np.float16):
        inputs |= {name: inputs[name].astype(dtype) for name in "ab"}
        a, bias, scale, b = widened(inputs).values()
        expected = {"decay": scale * np.logaddexp(a + bias, 0), "beta": expit(b)}
        assert_all_close(kernelry.get_kernel(op, device=device)(**inputs, outputs={"beta": None}), expected)
        assert_all_close(onnxruntime_outputs(op, list(inputs), inputs, list(expected), {}), expected)
