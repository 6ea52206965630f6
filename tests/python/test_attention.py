"""The attention operators of language models, against NumPy in float64 and ONNX Runtime's CPU kernels."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import kernelry
from graphs import Graph
from support import assert_close, random_array

GQA = "com.microsoft.GroupQueryAttention"


def tables(rows, pairs):
    angles = np.outer(np.arange(rows), 1e4 ** -(np.arange(pairs) / pairs))
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def causal_attention(joined, heads, kv_heads, cos, sin):
    """Of one whole sequence, whose rows are q, k and v side by side."""
    x = joined.astype(np.float64).reshape(len(joined), heads + 2 * kv_heads, -1).transpose(1, 0, 2)
    first, second = np.split(x[: heads + kv_heads], 2, -1)
    cos, sin = cos[: len(joined)], sin[: len(joined)]
    q, k = np.split(np.concatenate([first * cos - second * sin, first * sin + second * cos], -1), [heads])
    k, v = (np.repeat(part, heads // kv_heads, 0) for part in (k, x[-kv_heads:]))
    powers = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])))
    return (powers / powers.sum(-1, keepdims=True) @ v).transpose(1, 0, 2).reshape(len(joined), -1)


def decode(device, joined, heads, kv_heads, capacity, steps):
    """In a cache that starts full of NaN, which nothing may read."""
    size = joined.shape[1] // (heads + 2 * kv_heads)
    kernel = kernelry.get_kernel(GQA, device=device)
    keys, values = (device.tensor(np.full((1, kv_heads, capacity, size), np.nan, np.float32)) for _ in range(2))
    cos, sin = tables(capacity, size // 2)
    done, rows = 0, []
    for count in steps:
        q, k, v = np.split(joined[None, done : done + count], [heads * size, (heads + kv_heads) * size], -1)
        done += count
        result = kernel(
            query=q,
            key=k,
            value=v,
            past_key=keys,
            past_value=values,
            seqlens_k=np.int32([done - 1]),
            total_sequence_length=np.int32(capacity),
            cos_cache=cos,
            sin_cache=sin,
            attrs={"num_heads": heads, "kv_num_heads": kv_heads, "do_rotary": 1},
            outputs={"present_key": keys, "present_value": values},
        )
        rows.append(result["outputT"].numpy()[0])
    assert np.isnan(keys.numpy()[:, :, done:]).all()
    return np.concatenate(rows)


def check_decoding(device, heads, kv_heads, size, capacity, steps):
    joined = random_array(0, (sum(steps), (heads + 2 * kv_heads) * size)) / 2
    expected = causal_attention(joined, heads, kv_heads, *tables(capacity, size // 2))
    assert_close(decode(device, joined, heads, kv_heads, capacity, steps), expected, 1e-5 * np.abs(expected) + 1e-6)


def test_decoding_in_place(any_device):
    check_decoding(any_device, 6, 2, 32, 80, [1, 1, 60, 1, 1, 1, 9, 1])


@pytest.mark.full
@pytest.mark.parametrize(("heads", "kv_heads", "size"), [(9, 3, 64), (8, 2, 128), (7, 1, 80), (2, 1, 512)])
def test_decoding_in_a_long_cache(any_device, heads, kv_heads, size):
    check_decoding(any_device, heads, kv_heads, size, 4096, [1, 254, 1, 1, 40, 1])


def attention_cases():
    def normal(*shape):
        return random_array(sum(shape), shape)

    mask = random_array(0, (37, 300)) > 0
    mask[3], mask[4, :200] = False, False
    heads = {"Q": normal(2, 4, 37, 16), "K": normal(2, 2, 300, 16), "V": normal(2, 2, 300, 70)}
    yield "ai.onnx.Attention", {**heads, "attn_mask": mask}, {}
    cached = {"query": normal(2, 50, 8 * 16), "past_key": normal(2, 2, 256, 16), "past_value": -normal(2, 2, 256, 16)}
    cached |= {"seqlens_k": np.int32([249, 70]), "total_sequence_length": np.int32(250), "head_sink": normal(4)}
    for window in (-1, 90):
        yield GQA, cached, {"num_heads": 4, "kv_num_heads": 2, "local_window_size": window}


@pytest.mark.parametrize("parts", [2, 8])
@pytest.mark.parametrize(("name", "inputs", "attrs"), list(attention_cases()))
def test_workgroups_that_share_a_prompts_keys(parts, name, inputs, attrs):
    gpu, cpu = (kernelry.get_kernel(name, device=device) for device in ("webgpu", "cpu"))
    settings = {"attrs": attrs, "tunables": {"keyParts": parts}}
    assert gpu.explain(**inputs, **settings)["dispatches"][-1]["id"] == "merge"
    expected = cpu(**inputs, attrs=attrs)
    for key, result in gpu(**inputs, **settings).items():
        np.testing.assert_allclose(result, expected[key], rtol=1e-5, atol=2e-6)


def test_threads_change_no_bit():
    joined = random_array(1, (403, 16 * 64))
    one, three = (decode(kernelry.Device("cpu", threads=n), joined, 8, 4, 512, [400, 1, 1, 1]) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def check_against_onnxruntime(graph, outputs, device):
    model = graph.model(*outputs)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 10
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, graph.feeds)
    results = kernelry.InferenceSession(model.SerializeToString(), device, fallback=False).run(None, graph.feeds)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("tokens", "past"), [(5, 0), (1, 9), (4, 6)])
@pytest.mark.parametrize(
    "attrs",
    [
        {"local_window_size": 3, "softcap": 1.5, "rotary_interleaved": 1},
        pytest.param({"smooth_softmax": 1, "scale": 0.4}, marks=pytest.mark.full),
        pytest.param({"causal": 0}, marks=pytest.mark.full),
    ],
)
def test_group_query_attention_as_in_onnxruntime(device, tokens, past, attrs):
    g, total = Graph(), tokens + past
    inputs = [g.input(1, tokens, 8 * 32), "", "", g.input(1, 2, past, 32), g.input(1, 2, past, 32)]
    inputs += [g.input(value=np.int32([total - 1])), g.input(value=np.array(total, np.int32)), *tables(20, 8)]
    inputs += [g.input(value=np.int64([[7, 2, 11, 0, 5][:tokens]])), g.input(1, 4, tokens, total)]
    inputs += [] if "smooth_softmax" in attrs else [g.input(4)]
    outputs = g.GroupQueryAttention(
        *inputs, outputs=3, domain="com.microsoft", num_heads=4, kv_num_heads=2, do_rotary=1, **attrs
    )
    check_against_onnxruntime(g, outputs, device)


@pytest.mark.parametrize("tokens", [1, 4])
@pytest.mark.parametrize("counts", [False, True])
def test_multi_head_attention_as_in_onnxruntime(device, tokens, counts):
    g, total = Graph(), tokens + 5
    lengths = np.int32([total, 3])
    padding = lengths if counts else (np.arange(total) < lengths[:, None]).astype(np.int32)
    inputs = [g.input(2, tokens, 16) for _ in range(3)] + [g.input(48), g.input(value=padding)]
    inputs += [g.input(1, 2, tokens, total), g.input(2, 2, 5, 8), g.input(2, 2, 5, 8)]
    outputs = g.MultiHeadAttention(*inputs, outputs=3, domain="com.microsoft", num_heads=2, unidirectional=1)
    check_against_onnxruntime(g, outputs, device)
