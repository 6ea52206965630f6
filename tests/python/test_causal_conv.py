"""The causal convolutions with a state against their sum in float64, and against ONNX Runtime."""

import itertools

import numpy as np
from scipy.special import expit

import kernelry
from drawing import assert_all_close, draws_for, onnxruntime_outputs, pick, widened
from support import BFLOAT16

TYPES = [np.float32, np.float32, np.float16, BFLOAT16]


def convolved(samples, length, inputs, attrs):
    """The last `length` outputs for [..., channels, positions]."""
    t = widened(inputs)
    y = np.zeros((*samples.shape[:-1], length)) + np.reshape(t.get("bias", 0), (-1, 1))
    for back, weight in enumerate(t["weight"][:, 0, ::-1].T):
        end = samples.shape[-1] - back * attrs["dilation"]
        y += weight[:, None] * samples[..., end - length : end]
    return y if attrs["activation"] == "none" else y * expit(y)


def drawn_filter(rng):
    """The weights, the attributes, the channels, the samples in a state, and a maker of tensors."""
    channels, taps, dtype = pick(rng, 1, 5, 64, 1030), pick(rng, 1, 2, 4, 4, 9), pick(rng, *TYPES)
    attrs = {"dilation": pick(rng, 1, 1, 3), "activation": pick(rng, "none", "silu")}

    def normal(*shape):
        return rng.normal(size=shape).astype(dtype)

    inputs = {"weight": normal(channels, 1, taps)} | pick(rng, {}, {"bias": normal(channels)})
    return inputs, attrs, channels, (taps - 1) * attrs["dilation"], normal


def leading(x, capacity):
    """The first tokens of [..., tokens, channels], and then zeros."""
    return np.concatenate([x, np.zeros((*x.shape[:-2], capacity, x.shape[-1]))], -2)[..., :capacity, :]


def test_batches(request, device):
    rng = np.random.default_rng(0)
    op = "com.microsoft.CausalConvWithState"
    for _ in draws_for(request, device, 150, 6):
        inputs, attrs, channels, history, normal = drawn_filter(rng)
        batch, length = pick(rng, 1, 2), pick(rng, 0, 1, 3, 32, 45, 4200 if channels < 9 else 12)
        mode = pick(rng, "first", "last", "window", "extended")
        window, last, skipped = pick(rng, 1, 4) * (mode == "window"), mode != "first", 2 * (mode == "extended")
        attrs |= {"channels_last": int(last), "state_window": window}
        if mode == "extended":
            history += 2
            attrs |= {"state_length": history, "state_channels_last": 0, "state_update_capacity": 4}
            attrs |= {"input_channels": channels, "input_channel_offset": skipped}

        def laid(x, last=last):
            return np.ascontiguousarray(x.swapaxes(-1, -2)) if last else x

        x, past = normal(batch, channels + skipped, length), normal(max(window, 1), batch, channels, history)
        inputs["input"], state_last = laid(x), last and mode != "extended"
        if pick(rng, False, True, True):
            inputs["past_state"] = laid(past if window else past[0], state_last)
        samples = np.concatenate([past[-1], x[:, skipped:]], -1).astype(np.float64)
        samples[..., :history] *= "past_state" in inputs
        ends = range(length + 1 - max(window, 1), length + 1)
        states = np.array([samples[..., max(e, 0) :][..., :history] * (e > 0 or e == length) for e in ends])
        expected = {"output": laid(convolved(samples, length, inputs, attrs))}
        expected["present_state"] = laid(states if window else states[0], state_last)
        if mode == "extended":
            expected["state_update"] = leading(laid(samples[..., history:]), 4)
        actual = kernelry.get_kernel(op, device=device)(**inputs, attrs=attrs, outputs=dict.fromkeys(expected))
        assert_all_close(actual, expected)
        if mode in ("first", "last") and x.dtype == np.float32 and length > 0:
            ports = ["input", "weight", "bias", "past_state"]
            assert_all_close(onnxruntime_outputs(op, ports, inputs, list(expected), attrs), expected)


def test_packed_sequences(request, device):
    rng = np.random.default_rng(1)
    op = "com.microsoft.VarlenCausalConvWithState"
    ports = ["input", "weight", "cumulative_sequence_length", "bias", "initial_state", "capture_count"]
    for _ in draws_for(request, device, 40, 2):
        inputs, attrs, channels, history, normal = drawn_filter(rng)
        offsets = np.cumsum([0] + [pick(rng, 1, 2, 7, 41) for _ in range(pick(rng, 1, 5))], dtype=np.int32)
        batch, attrs["state_update_capacity"] = len(offsets) - 1, 3
        inputs |= {"input": normal(offsets[-1], channels), "initial_state": normal(batch, channels, history)}
        inputs |= {"cumulative_sequence_length": offsets, "capture_count": rng.integers(-1, 5, batch, np.int32)}
        t, parts = widened(inputs), []
        for b, (start, end) in enumerate(itertools.pairwise(offsets)):
            samples = np.concatenate([t["initial_state"][b], t["input"][start:end].T], 1)
            captured = leading(t["input"][start:end][: max(t["capture_count"][b], 0)], 3)
            parts.append([convolved(samples, end - start, inputs, attrs).T, [samples[:, end - start :]], [captured]])
        names = ["output", "final_state", "state_update"]
        expected = {name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(names)}
        actual = kernelry.get_kernel(op, device=device)(**inputs, attrs=attrs, outputs=dict.fromkeys(names))
        assert_all_close(actual, expected)
        if inputs["input"].dtype == np.float32:
            assert_all_close(onnxruntime_outputs(op, ports, inputs, names, attrs), expected)
