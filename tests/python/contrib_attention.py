"""com.microsoft's attention operators and their relatives, defined in NumPy's float64.

Each takes the attributes and then the operator's inputs, with None for an absent one, and gives all its outputs.
"""

import numpy as np
from scipy import special


def apart(x, heads):
    """(..., rows, heads · size) as (..., heads, rows, size)."""
    return x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads).swapaxes(-2, -3)


def together(x):
    return x.swapaxes(-2, -3).reshape(*x.shape[:-3], x.shape[-2], x.shape[-3] * x.shape[-1])


def scores_of(attrs, q, k):
    scores = q @ np.repeat(k, q.shape[-3] // k.shape[-3], -3).swapaxes(-1, -2) * attrs.get("scale", q.shape[-1] ** -0.5)
    return attrs["softcap"] * np.tanh(scores / attrs["softcap"]) if "softcap" in attrs else scores


def mix(scores, v, sinks=None):
    """A query that sees no key gives zeros."""
    largest = np.maximum(scores.max(-1, keepdims=True, initial=-np.inf), -1e30)
    powers = np.exp(scores - largest)
    with np.errstate(over="ignore"):
        total = powers.sum(-1, keepdims=True) + (0 if sinks is None else np.exp(sinks[:, None, None] - largest))
    return together(powers / np.where(total == 0, 1, total) @ np.repeat(v, scores.shape[-3] // v.shape[-3], -3))


def hiding(seen):
    return np.where(seen, 0, -np.inf)


def rotated(x, cos, sin, interleaved=0, first=0):
    pairs = np.arange(cos.shape[-1])
    real, imaginary = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + len(pairs))
    turned = (x[..., first + real] + 1j * x[..., first + imaginary]) * (cos + 1j * sin)
    y = x.copy()
    y[..., first + real], y[..., first + imaginary] = turned.real, turned.imag
    return y


def rms_norm(x, gains, epsilon):
    return x if gains is None else x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * gains


def grouped(attrs, query, key, value):
    heads, kv_heads = attrs["num_heads"], attrs["kv_num_heads"]
    if key is None:
        return np.split(apart(query, heads + 2 * kv_heads), [heads, heads + kv_heads], -3)
    return apart(query, heads), apart(key, kv_heads), None if value is None else apart(value, kv_heads)


def projections(attrs, qkv):
    sizes = attrs.get("qkv_hidden_sizes", [qkv.shape[-1] // 3] * 3)
    return np.split(qkv, np.cumsum(sizes)[:2], -1)


def padding_of(attrs, mask, batch, past, total):
    if mask is None:
        return 0
    keys = np.arange(total)
    if mask.ndim == 1:
        starts = mask[batch:, None] if len(mask) == 2 * batch else 0
        counted = ((keys < mask[:batch, None]) & (keys >= starts))[:, None]
    else:
        counted = (mask[:, 0, past:total] if mask.ndim == 4 else mask.reshape(batch, -1, mask.shape[-1]))[
            ..., :total
        ] > 0
    return np.where(counted, 0, attrs.get("mask_filter_value", -10000))[:, None]


def cached_attention(attrs, q, fresh, earlier, used, mask, bias, beams=None):
    """`fresh` and `earlier` are pairs of keys and values, and `used` is past_sequence_length."""
    past = 0 if earlier is None else earlier[0].shape[2] if used is None else used.item()
    total = past + fresh[0].shape[2]
    if earlier is not None:
        fresh = [
            np.concatenate([old[:, :, :past], new, old[:, :, total:]], 2)
            for old, new in zip(earlier, fresh, strict=True)
        ]
    k, v = (x[:, :, :total] for x in fresh)
    if beams is not None:
        own = np.arange(len(q))[:, None]
        rows = np.hstack([own - own % beams.shape[1] + beams.reshape(len(q), -1)[:, :past], own])
        k, v = (x[rows, :, np.arange(total)].swapaxes(1, 2) for x in (k, v))
    scores = scores_of(attrs, q, k) + padding_of(attrs, mask, len(q), past, total)
    scores += 0 if bias is None else bias[..., :total]
    scores += hiding(np.tri(q.shape[2], total, past)) if attrs.get("unidirectional") else 0
    return [mix(scores, v), *fresh, scores]


def attention(attrs, x, weights, bias, mask=None, past=None, attention_bias=None, used=None):
    q, k, v = (
        apart(part, attrs["num_heads"]) for part in projections(attrs, x @ weights + (0 if bias is None else bias))
    )
    if attrs.get("do_rotary"):
        pairs = attrs.get("rotary_embedding_dim", q.shape[-1]) // 2
        first = 0 if past is None else past.shape[3] if used is None else used.item()
        angles = np.outer(first + np.arange(x.shape[1]), 1e4 ** -(np.arange(pairs) / pairs))
        q, k = (rotated(part, np.cos(angles), np.sin(angles)) for part in (q, k))
    y, keys, values, _ = cached_attention(attrs, q, (k, v), past, used, mask, attention_bias)
    return [y, np.stack([keys, values])] if keys.shape == values.shape else [y]


def q_attention(attrs, x, weight, bias, x_scale, weight_scale, mask=None, x_zero=None, weight_zero=None, past=None):
    x, weight = (a.astype(float) - (0 if zero is None else zero) for a, zero in ((x, x_zero), (weight, weight_zero)))
    return attention(attrs, x * x_scale, weight * weight_scale, bias, mask, past)


def multi_head_attention(
    attrs, q, k, v, bias=None, mask=None, attention_bias=None, past_key=None, past_value=None, used=None, beams=None
):
    parts = projections(attrs, q) if k is None else [q, k, v]
    biases = [0] * 3 if bias is None else np.split(bias, [parts[0].shape[-1], 2 * parts[0].shape[-1]])
    q, k, v = (x if x.ndim == 4 else apart(x + b, attrs["num_heads"]) for x, b in zip(parts, biases, strict=True))
    earlier = None if past_key is None else (past_key, past_value)
    return cached_attention(attrs, q, (k, v), earlier, used, mask, attention_bias, beams)


def decoder_masked_multi_head_attention(
    attrs,
    q,
    k,
    v,
    mask=None,
    attention_bias=None,
    past_key=None,
    past_value=None,
    used=None,
    _width=None,
    beams=None,
    bias=None,
):
    return multi_head_attention(attrs, q, k, v, bias, mask, attention_bias, past_key, past_value, used, beams)


def packed_multi_head_attention(attrs, q, k, v, bias, _offsets, starts, attention_bias=None):
    if k is None:
        q, k, v = (q[:, :, i].reshape(len(q), -1) for i in range(3))
    rows = []
    for i, parts in enumerate(zip(*(np.split(x[None], starts[1:-1], 1) for x in (q, k, v)), strict=True)):
        own = None if attention_bias is None else attention_bias[None, i % len(attention_bias), :, : parts[0].shape[1]]
        rows.append(multi_head_attention(attrs, *parts, bias, None, own)[0][0])
    return [np.concatenate(rows)]


def packed_attention(attrs, x, weights, bias, *rest):
    return packed_multi_head_attention(attrs, *projections(attrs, x @ weights + bias), None, *rest)


def paged_attention(
    attrs,
    query,
    key,
    value,
    key_cache,
    value_cache,
    starts,
    pasts,
    table,
    cos=None,
    sin=None,
    slots=None,
    sinks=None,
    q_gains=None,
    k_gains=None,
):
    q, k, v = grouped(attrs, query, key, value)
    q, k = (rms_norm(x, gains, attrs.get("qk_norm_epsilon", 1e-6)) for x, gains in ((q, q_gains), (k, k_gains)))
    owners = np.repeat(np.arange(len(pasts)), np.diff(starts))
    places = np.arange(len(query)) - starts[owners] + pasts[owners]
    if cos is not None:
        turn = (cos[places], sin[places], attrs.get("rotary_interleaved"), attrs.get("rotary_offset", 0))
        q, k = rotated(q, *turn), rotated(k, *turn)
    pages, size = key_cache.shape[:2]
    homes = np.repeat(table, size, 1) * size + np.tile(np.arange(size), table.shape[1])
    mapped = (homes >= 0) & (homes < pages * size)
    slots = np.where(mapped, homes, -1)[owners, places] if slots is None else slots
    caches = [cache.copy() for cache in (key_cache, value_cache) if cache is not None]
    for cache, new in zip(caches, (k, v), strict=False):
        cache[slots[slots >= 0] // size, slots[slots >= 0] % size] = new.swapaxes(0, 1)[slots >= 0]
    rows = []
    for i, past in enumerate(pasts):
        seen = np.flatnonzero(mapped[i, : past + starts[i + 1] - starts[i]])
        k, v = (
            cache[homes[i, seen] // size, homes[i, seen] % size].swapaxes(0, 1) for cache in (caches[0], caches[-1])
        )
        back = places[owners == i, None] - seen
        window = hiding(((back >= 0) | (attrs.get("is_causal") == 0)) & (back < attrs.get("local_window_size", np.inf)))
        rows.append(mix(scores_of(attrs, q[:, owners == i], k) + window, v[..., : attrs.get("v_head_size")], sinks))
    return [np.concatenate(rows), *caches]


def growing_attention(attrs, heads, past_key, past_value, totals, cos, sin, sees):
    """`sees` takes a column of the queries' places and a row of the keys'."""
    keys, values, rows = past_key.copy(), past_value.copy(), []
    for i, (q, k, v) in enumerate(zip(*heads, strict=True)):
        places = max(totals[i] - q.shape[1], 0) + np.arange(q.shape[1])
        if cos is not None:
            q, k = (rotated(x, cos[places], sin[places], attrs.get("rotary_interleaved")) for x in (q, k))
        keys[i][:, places], values[i][:, places] = k, v
        seen = np.arange(totals[i])
        window = hiding((seen <= places[:, None]) & sees(places[:, None], seen))
        rows.append(mix(scores_of(attrs, q, keys[i][:, seen]) + window, values[i][:, seen]))
    return [np.stack(rows), keys, values]


def sparse_attention(
    attrs, query, key, value, past_key, past_value, starts, columns, _total, totals, cos=None, sin=None
):
    blocks, size = starts.shape[1] - 1, attrs["sparse_block_size"]
    layouts = np.zeros((len(starts), blocks, blocks), bool)
    for layout, row in np.ndindex(layouts.shape[:2]):
        layouts[layout, row, columns[layout, starts[layout, row] : starts[layout, row + 1]]] = True
    layouts = np.tile(layouts, (attrs["num_heads"] // len(layouts), 1, 1))
    heads = grouped(attrs, query, key, value)
    return growing_attention(
        attrs, heads, past_key, past_value, totals, cos, sin, lambda i, j: layouts[:, i // size, j // size]
    )


def group_query_attention(attrs, query, key, value, past_key, past_value, lasts, _total, cos, sin, *rest):
    """Only with norms, and a cache that grows in place."""
    q, k, v = grouped(attrs, query, key, value)
    heads = rms_norm(q, rest[-2], attrs["qk_norm_epsilon"]), rms_norm(k, rest[-1], attrs["k_norm_epsilon"]), v
    return growing_attention(attrs, heads, past_key, past_value, lasts + 1, cos, sin, lambda _i, _j: True)


def gated_relative_position_bias(attrs, query, query_bias, relative, weight, bias, eco, offsets=None):
    if offsets is not None:
        padded = np.zeros((offsets.size, query.shape[1]))
        padded[offsets.ravel()[: len(query)]] = query
        query = padded.reshape(*offsets.shape, -1)
    halves = np.split(apart(query + query_bias, attrs["num_heads"]) @ weight + bias, 2, -1)
    update, reset = (special.expit(half.sum(-1, keepdims=True)) for half in halves)
    return [(update * (reset * eco - 1) + 2) * relative]


def gemma_rotary_embedding(_attrs, angles, q, q_turned, k, k_turned):
    cos, sin = np.cos(angles[:, None]), np.sin(angles[:, None])
    return [q * cos + q_turned * sin, k * cos + k_turned * sin]


def m_rotary_embedding(attrs, x, positions, cos, sin):
    sections, pairs = attrs["mrope_section"], np.arange(cos.shape[1])
    planes = np.repeat([0, 1, 2], sections)
    if attrs.get("mrope_layout"):
        planes = np.where(pairs // 3 < np.take(sections, pairs % 3), pairs % 3, 0)
    rows = np.moveaxis(positions[planes], 0, -1)[:, None]
    cos, sin = (table[rows, pairs] * attrs.get("scale", 1) for table in (cos, sin))
    y = rotated(x if x.ndim == 4 else apart(x, attrs["num_heads"]), cos, sin, attrs.get("interleaved"))
    return [y if x.ndim == 4 else together(y)]


def engram_gate(attrs, key, query, value, key_gains, query_gains, conv_gains=None):
    epsilon = attrs.get("epsilon", 1e-5)
    dot = (rms_norm(key, key_gains, epsilon) * rms_norm(query, query_gains, epsilon)).sum(-1, keepdims=True)
    dot /= np.sqrt(key.shape[-1])
    gated = special.expit(np.sign(dot) * np.sqrt(np.maximum(np.abs(dot), 1e-6))) * value[:, :, None]
    return [gated] if conv_gains is None else [gated, rms_norm(gated, conv_gains, epsilon)]


def n_gram_hash_mapping(attrs, ids, multipliers, sizes, past=None, offsets=None, eos=None, segments=None):
    history, length = attrs["max_ngram_size"] - 1, ids.shape[1]
    filler = ids.dtype.type(attrs["pad_id"] if eos is None else eos.item())
    whole = np.hstack([np.full((len(ids), history), filler) if past is None else past, ids])
    segments = np.zeros_like(ids) if segments is None else segments
    mixes, cut = [ids * multipliers[0]], np.zeros(ids.shape, bool)
    for back in range(1, history + 1):
        earlier = whole[:, history - back :][:, :length]
        cut |= (earlier == filler) & bool(attrs.get("reset_on_eos") and eos is not None)
        cut[:, back:] |= segments[:, :-back] != segments[:, back:]
        mixes.append(mixes[-1] ^ np.where(cut, filler, earlier) * multipliers[back])
    hashes = np.repeat(np.stack(mixes[1:], -1), attrs["n_head_per_ngram"], -1) % sizes
    return [hashes if offsets is None else hashes + offsets, whole[:, length:]]
