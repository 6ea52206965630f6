"""Seeded calls of com.microsoft's attention operators and their relatives, against float64 and ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import contrib_attention
import kernelry
from graphs import Graph
from support import assert_close


class Draw:
    def __init__(self, seed, dtype=np.float32):
        self.random, self.dtype = np.random.default_rng(seed), dtype

    def __call__(self, *shape, size=1.0):
        return (size * self.random.standard_normal(shape)).astype(self.dtype)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def perhaps(self, value):
        return self.pick(None, value)

    def some(self, **attrs):
        return {name: value for name, value in attrs.items() if self.pick(False, True)}

    def whole(self, low, high, *shape, dtype=np.int32):
        return self.random.integers(low, high, shape, dtype, endpoint=True)

    def tables(self, rows, pairs):
        angles = self.random.uniform(0, 7, (rows, pairs))
        return [np.cos(angles).astype(self.dtype), np.sin(angles).astype(self.dtype)]

    def padding(self, batch, queries, keys):
        """Every query has its first key."""
        mask = self.whole(0, 1, batch, *self.pick([], [queries]), keys)
        mask[..., 0] = 1
        return self.pick(None, mask, self.whole(1, keys, batch))


# Each of these gives the inputs, the attributes, and the number of outputs.


def attention(d):
    batch, tokens, heads, size, past = d.pick(1, 3), d.pick(1, 5, 70), d.pick(1, 3), d.pick(8, 22), d.pick(0, 0, 9)
    attrs = {"num_heads": heads, **d.some(unidirectional=1, scale=0.2, mask_filter_value=-3.0)}
    sizes, total, outputs = [heads * size] * 3, past + tokens, 2 if past else d.pick(1, 2)
    if outputs == 1:
        sizes[2] = heads * d.pick(size, 5)
        attrs["qkv_hidden_sizes"] = sizes
    attrs |= d.pick({}, {}, {"do_rotary": 1}, {"do_rotary": 1, "rotary_embedding_dim": 4})
    shares = past > 0 and d.pick(False, True)
    attrs |= {"past_present_share_buffer": 1} if shares else {}
    mask = d.padding(batch, tokens, total)
    if "mask_filter_value" in attrs and not shares:
        ends_and_starts = np.concatenate([d.whole(0, total, batch), d.whole(0, total // 2, batch)])
        mask = d.pick(mask, ends_and_starts, d.whole(0, 1, batch, 1, total + 2, total + 2))
    cache = d(2, batch, heads, total + 3 if shares else past, size) if past else None
    inputs = [d(batch, tokens, 20), d(20, sum(sizes), size=0.2), d(sum(sizes), size=0.2), mask, cache]
    return [*inputs, d.perhaps(d(1, heads, tokens, total)), np.int32([past]) if shares else None], attrs, outputs


def q_attention(d):
    batch, tokens, past, signed = d.pick(1, 2), d.pick(1, 19), d.pick(0, 4), d.pick(False, True)
    columns, (low, kind) = d.pick([], [48]), (-64, np.int8) if signed else (0, np.uint8)
    inputs = [
        d.whole(0, 255, batch, tokens, 20, dtype=np.uint8),
        d.whole(low, low + 127, 20, 48, dtype=kind),
        d(48, size=0.2),
    ]
    inputs += [
        np.array(0.01, d.dtype),
        np.asarray(d.random.uniform(0.002, 0.005, columns), d.dtype),
        d.perhaps(d.whole(1, past + tokens, batch)),
    ]
    inputs += [
        np.array(120, np.uint8),
        d.whole(low + 60, low + 68, *columns, dtype=kind),
        d(2, batch, 2, past, 8) if past else None,
    ]
    return inputs, {"num_heads": 2, **d.some(unidirectional=1)}, 2 if past else 1


def multi_head_attention(d):
    tokens, shares = d.pick(1, 5), d.pick(False, True)
    inputs = [
        d(4, tokens, 16),
        d(4, tokens, 16),
        d(4, tokens, 16),
        d.perhaps(d(48, size=0.2)),
        d.padding(4, tokens, 6 + tokens),
        None,
    ]
    inputs += [d(4, 2, 12 if shares else 6, 8) for _ in range(2)]
    inputs += [np.int32([6]), d.whole(0, 1, 2, 2, 12) if tokens == 1 else None] if shares else []
    return inputs, {"num_heads": 2, "mask_filter_value": -3.0}, 3 if shares else 4


def decoder_masked_multi_head_attention(d):
    batch, heads, size, past = 4, d.pick(1, 3), d.pick(32, 10, 516), d.pick(0, 7, 90)
    attrs, hidden = {"num_heads": heads, **d.some(scale=0.05, mask_filter_value=-2.0)}, heads * size
    mask = d.whole(0, 1, batch, past + 1)
    mask[:, 0] = 1
    mask, bias = d.perhaps(mask), d.perhaps(d(3 * hidden, size=0.2))
    if d.pick(True, False, False):
        inputs = [d(batch, 1, hidden), d(batch, heads, past + 1, size), d(batch, heads, past + 1, size), mask]
        return [*inputs, *[None] * 6, bias], attrs, 1
    inputs = d.pick([d(batch, 1, hidden) for _ in range(3)], [d(batch, 1, 3 * hidden), None, None])
    inputs += [
        mask,
        d.perhaps(d(1, heads, 1, past + 1)),
        *(d(batch, heads, past + 4, size) for _ in range(2)),
        np.int32([past]),
    ]
    inputs += d.pick([None, None], [np.int32([2]), d.whole(0, 1, 2, 2, past + 4)])
    return [*inputs, bias], {**attrs, "past_present_share_buffer": 1}, 3


def sequences(d):
    """The tokens, and the inputs from token_offset on, for two heads."""
    lengths = np.array(d.pick([3], [1, 0, 70, 17], [33, 1, 16]))
    longest = lengths.max() + d.pick(0, 2)
    offsets = np.argsort(np.arange(longest) >= lengths[:, None], None, "stable").reshape(-1, longest).astype(np.int32)
    bias = d.perhaps(d(d.pick(1, len(lengths)), d.pick(1, 2), longest, longest))
    return lengths.sum(), [offsets, np.cumsum([0, *lengths], dtype=np.int32), bias]


def packed_attention(d):
    (tokens, rest), sizes = sequences(d), d.pick([32, 32, 32], [20, 20, 6])
    inputs = [d(tokens, 12), d(12, sum(sizes), size=0.2), d(sum(sizes), size=0.2), *rest]
    return inputs, {"num_heads": 2, "qkv_hidden_sizes": sizes, **d.some(scale=0.2)}, 1


def packed_multi_head_attention(d):
    (tokens, rest), size = sequences(d), d.pick(5, 72)
    inputs = d.pick([d(tokens, 2 * size) for _ in range(3)], [d(tokens, 2, 3, size), None, None])
    return [*inputs, d.perhaps(d(6 * size, size=0.2)), *rest], {"num_heads": 2}, 1


def paged_attention(d):
    lengths, pasts = np.array(d.pick([1, 1, 1], [1, 0, 3], [37, 1, 18], [2, 1, 70])), d.whole(0, 80, 3)
    tokens, rows, size, latent = lengths.sum(), d.pick(5, 16, 256), d.pick(24, 18), d.pick(True, False, False)
    kv_heads, most = 1 if latent else d.pick(1, 2), -(-150 // rows)
    attrs = {"num_heads": 4, "kv_num_heads": kv_heads, **d.some(softcap=2.0, local_window_size=20, is_causal=0)}
    inputs = [d(tokens, 4 * size), d(tokens, kv_heads * size), None if latent else d(tokens, kv_heads * size)]
    if latent:
        attrs |= {"kv_cache_layout": "LATENT", "v_head_size": 16, "scale": 0.2}
    else:
        inputs = d.pick(inputs, [np.hstack(inputs), None, None])
    table = d.random.permutation(3 * most).reshape(3, most).astype(np.int32)
    table[0, most // 8] = d.pick(table[0, most // 8], -1, 3 * most)
    inputs += [d(3 * most, rows, kv_heads, size), None if latent else d(3 * most, rows, kv_heads, size)]
    inputs += [np.cumsum([0, *lengths], dtype=np.int32), pasts, table, *d.pick([None, None], d.tables(150, 4))]
    attrs |= {} if inputs[-1] is None else {"do_rotary": 1, **d.some(rotary_interleaved=1, rotary_offset=8)}
    slots = d.random.permutation(3 * most * rows)[:tokens].astype(np.int32)
    slots[0] = -1
    inputs += [d.pick(None, None, slots), d.perhaps(d(4)), *d.pick([None, None], [d(size), d(size)])]
    return inputs, attrs, 2 if latent else 3


def sparse_attention(d):
    block, layouts, kv_heads, tokens = d.pick(16, 32, 64, 128), d.pick(1, 2), d.pick(1, 2), d.pick(1, 1, 7, 150)
    blocks, totals = (
        640 // block,
        np.int32([tokens] * 2) if tokens == 150 else np.resize(d.whole(tokens + 1, 640, d.pick(1, 2)), 2),
    )
    seen = np.tril(d.random.random((layouts, blocks, blocks)) < 0.3) | np.eye(blocks, dtype=bool)
    starts = np.cumsum(np.pad(seen.sum(-1), [(0, 0), (1, 0)]), 1, np.int32)
    columns = np.zeros((layouts, starts.max()), np.int32)
    for listed, layout in zip(columns, seen, strict=True):
        listed[: layout.sum()] = layout.nonzero()[1]
    inputs = [d(2, tokens, count * 16) for count in (4, kv_heads, kv_heads)]
    inputs = d.pick(inputs, [np.concatenate(inputs, -1), None, None]) + [d(2, kv_heads, 640, 16) for _ in range(2)]
    inputs += [starts, columns, np.int32([totals.max()]), totals, *d.pick([None, None], d.tables(640, 8))]
    attrs = {"num_heads": 4, "kv_num_heads": kv_heads, "sparse_block_size": block}
    return inputs, attrs | ({} if inputs[-1] is None else {"do_rotary": 1, **d.some(rotary_interleaved=1)}), 3


def group_query_attention(d):
    tokens, size = d.pick(1, 6), d.pick(16, 44)
    inputs = [d(2, tokens, count * size) for count in (4, 2, 2)] + [d(2, 2, 20, size) for _ in range(2)]
    inputs += [d.whole(tokens, 19, 2), np.int32([20]), *d.tables(20, 8), *[None] * 5, d(size), d(size)]
    return inputs, {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.1}, 3


def gated_relative_position_bias(d):
    (count, (offsets, _, _)), heads, columns = sequences(d), d.pick(1, 3), d.pick(2, 8)
    (batch, tokens), offsets = offsets.shape, d.perhaps(offsets)
    query = d(batch, tokens, heads * 10) if offsets is None else d(count, heads * 10)
    inputs = [
        query,
        d(heads * 10),
        d(1, heads, tokens, tokens),
        d(10, columns, size=0.2),
        d(columns),
        d(1, heads, 1, 1),
    ]
    return [*inputs, offsets], {"num_heads": heads}, 1


def gemma_rotary_embedding(d):
    batch, tokens, size, kv_heads = d.pick(1, 2), d.pick(1, 9), d.pick(6, 32), d.pick(1, 3)
    angles = d.random.uniform(0, 2000, (batch, tokens, size)).astype(np.float32)
    return [angles, *(d(batch, heads, tokens, size) for heads in (3, 3, kv_heads, kv_heads))], {}, 2


def m_rotary_embedding(d):
    sections, tokens = d.pick([16, 24, 24], [3, 0, 2], [0, 5, 4], [11, 11, 10]), d.pick(1, 7)
    size = 2 * sum(sections) + d.pick(0, 6)
    attrs = {"mrope_section": sections, "num_heads": 3, "rotary_embedding_dim": 2 * sum(sections)}
    inputs = [d.pick(d(2, tokens, 3 * size), d(2, 3, tokens, size)), d.whole(0, 19, 3, 2, tokens, dtype=np.int64)]
    return inputs + d.tables(20, sum(sections)), attrs | d.some(mrope_layout=1, interleaved=1, scale=0.5), 1


def engram_gate(d):
    shape, norms = (d.pick(1, 2), d.pick(1, 5), d.pick(1, 4), d.pick(7, 64, 1030)), d.pick(False, True)
    key, query = d(*shape), d(*shape)
    key[0, 0, 0] *= d.pick(0, 1)
    inputs = [key, query, d(*shape[:2], shape[3]), *(d(*shape[2:]) for _ in range(2 + norms))]
    return inputs, d.some(epsilon=0.1), 1 + norms


def n_gram_hash_mapping(d):
    kind, order, each, tokens = d.pick(np.int32, np.int64), d.pick(2, 4), d.pick(1, 4), d.pick(0, 1, 2, 40, 40)
    low, high, heads = np.iinfo(kind).min, np.iinfo(kind).max, (order - 1) * each
    sizes = np.maximum(d.whole(1, high, heads, dtype=kind) >> d.whole(0, high.bit_length(), heads), 1)
    inputs = [d.whole(-1, 5, 2, tokens, dtype=kind), d.whole(low, high, order + 1, dtype=kind), sizes]
    inputs += [d.perhaps(d.whole(0, 5, 2, order - 1, dtype=kind)), d.perhaps(d.whole(0, 1, heads, dtype=kind))]
    inputs += [d.perhaps(np.array(3, kind)), d.perhaps(d.whole(0, 3, 2, tokens) // 3)]
    return inputs, {"max_ngram_size": order, "n_head_per_ngram": each, "pad_id": -2, **d.some(reset_on_eos=1)}, 2


CALLS = [
    attention,
    q_attention,
    multi_head_attention,
    decoder_masked_multi_head_attention,
    packed_attention,
    packed_multi_head_attention,
    paged_attention,
    sparse_attention,
    group_query_attention,
    gated_relative_position_bias,
    gemma_rotary_embedding,
    m_rotary_embedding,
    engram_gate,
    n_gram_hash_mapping,
]


def model_of(call, inputs, attrs, outputs):
    g = Graph()
    names = ["" if x is None else g.input(value=np.asarray(x)) for x in inputs]
    op = getattr(g, call.__name__.title().replace("_", ""))
    results = op(*names, outputs=outputs, domain="com.microsoft", **attrs)
    model = g.model(*np.atleast_1d(results).tolist())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 10
    return model.SerializeToString(), g.feeds


def run(device, call, *arguments):
    model, feeds = model_of(call, *arguments)
    return kernelry.InferenceSession(model, device, fallback=False).run(None, feeds)


def expected_of(call, inputs, attrs):
    wide = [x.astype(np.float64) if x is not None and x.dtype.kind == "f" else x for x in inputs]
    return getattr(contrib_attention, call.__name__)(attrs, *wide)


def compare(results, expected):
    """Sums of terms around 1 may cancel, and in float16 a projection, a norm and a rotation each round."""
    for got, wanted in zip(results, expected, strict=False):
        if got.dtype.kind == "i":
            np.testing.assert_array_equal(got, wanted, strict=True)
        else:
            assert_close(got, wanted, (1e-5 if got.dtype == np.float32 else 5e-3) * (1 + np.abs(wanted)))


def check(device, call, seed, dtype=np.float32):
    inputs, attrs, outputs = call(Draw(seed, dtype))
    compare(run(device, call, inputs, attrs, outputs), expected_of(call, inputs, attrs))


@pytest.mark.parametrize("call", CALLS)
def test_on_the_cpu(call):
    for seed in range(24):
        check("cpu", call, seed, np.float32 if seed % 4 else np.float16)


@pytest.mark.parametrize("call", CALLS)
def test_at_default_limits(browser, call):
    check(browser, call, 1)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(2, 14))
@pytest.mark.parametrize("call", CALLS)
def test_on_every_device(any_device, call, seed):
    check(any_device, call, seed, np.float32 if seed % 4 else np.float16)


def test_no_tokens(device):
    d, heads = Draw(0), {"num_heads": 2}
    past, starts = d(2, 1, 2, 3, 4), np.int32([0, 0])
    y, present = run(device, attention, [d(1, 0, 5), d(5, 24), d(24), None, past], heads, 2)
    assert y.shape == (1, 0, 8)
    np.testing.assert_array_equal(present, past)
    inputs = [d(0, 5), d(5, 24), d(24), np.int32([[0, 1]]), starts]
    assert run(device, packed_attention, inputs, heads, 1)[0].shape == (0, 8)
    inputs = [d(0, 24), None, None, *d(2, 3, 2, 2, 4), starts, np.int32([1]), np.int32([[2]])]
    y, *caches = run(device, paged_attention, inputs, {**heads, "kv_num_heads": 2}, 3)
    assert y.shape == (0, 8)
    np.testing.assert_array_equal(caches, inputs[3:5])


def test_pages_grow_in_place(device):
    d, attrs = Draw(0), {"num_heads": 2, "kv_num_heads": 1}
    kernel = kernelry.get_kernel("com.microsoft.PagedAttention", device=device)
    expected = list(d(2, 4, 2, 1, 2))
    keys, values = map(device.tensor, expected)
    starts, table = np.int32([0, 1, 2]), np.int32([[3, 0], [1, 2]])
    for step in range(3):
        query, pasts = d(2, 8), np.int32([step, step + 1])
        results = kernel(
            query=query,
            key_cache=keys,
            value_cache=values,
            cumulative_sequence_length=starts,
            past_seqlens=pasts,
            block_table=table,
            attrs=attrs,
            outputs={"key_cache_out": keys, "value_cache_out": values},
        )
        y, *expected = expected_of(paged_attention, [query, None, None, *expected, starts, pasts, table], attrs)
        compare([results["output"].numpy(), keys.numpy(), values.numpy()], [y, *expected])


# The calls that ONNX Runtime's CPU kernels take, and get right. With beams they misread a mask of lengths, and their
# SparseAttention gives noise for all but the longest batch entry.
COMPARABLE = {
    attention: lambda inputs, attrs: "do_rotary" not in attrs and (inputs[4] is None or inputs[5] is inputs[6] is None),
    q_attention: None,
    multi_head_attention: lambda inputs, _: inputs[4] is None or inputs[4].ndim == 2 or len(inputs) == 8,
    decoder_masked_multi_head_attention: lambda inputs, _: inputs[1] is not None,
    sparse_attention: lambda inputs, _: len(set(inputs[8])) == 1,
    m_rotary_embedding: None,
    engram_gate: None,
    n_gram_hash_mapping: None,
}


def in_onnxruntime(call, inputs, attrs, outputs):
    model, feeds = model_of(call, inputs, attrs, min(outputs, 3))
    session = onnxruntime.InferenceSession(model)
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    # Its SparseAttention works only in place.
    caches = [value for value in values.values() if call is sparse_attention and len(value.shape()) == 4]
    for i, output in enumerate(session.get_outputs()):
        if i > 0 and caches:
            binding.bind_ortvalue_output(output.name, caches[i - 1])
        else:
            binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize("call", COMPARABLE)
def test_as_in_onnxruntime(call):
    drawn = [call(Draw(seed)) for seed in range(12)]
    comparable = [one for one in drawn if COMPARABLE[call] is None or COMPARABLE[call](*one[:2])]
    assert len(comparable) >= 3
    for one in comparable:
        compare(run("cpu", call, *one), in_onnxruntime(call, *one))
