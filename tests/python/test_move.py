"""Padding, gathering, scattering and other moves of drawn shapes, strides and types against NumPy."""

import itertools
import math

import numpy as np
import pytest

import kernelry
from graphs import Graph
from support import LAYOUTS, assert_close, float_types, random_array

INTEGERS = [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


@pytest.fixture
def draws(request, device):
    """A generator for each draw. There are fewer on WebGPU, where most compile a shader."""
    count = (60 if device.kind == "cpu" else 4) * (10 if request.config.getoption("--full") else 1)
    return [np.random.default_rng([draw, *request.node.name.encode()]) for draw in range(count)]


def run(device, name, attrs=None, **inputs):
    (output,) = kernelry.get_kernel(f"ai.onnx.{name}", device=device)(**inputs, attrs=attrs or {}).values()
    return output


def shape_of(rng, least=1):
    if rng.integers(6) == 0:
        return pick(rng, [(3, 20011), (9001, 8), (5, 130, 132)])
    return tuple(pick(rng, [1, 2, 3, 4, 7, 12]) for _ in range(rng.integers(least, 5)))


def array_of(rng, device, shape):
    if rng.integers(2):
        return random_array(rng.integers(99), shape, pick(rng, float_types(device)), pick(rng, LAYOUTS))
    return np.asarray(rng.integers(-(2**63), 2**63, shape)).astype(pick(rng, INTEGERS))


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def test_pad(device, draws):
    for rng in draws:
        x = array_of(rng, device, shape_of(rng))
        mode = pick(rng, ["constant", "edge", "reflect", "wrap"])
        pads = np.array([[pick(rng, [0, 0, 1, 2, 9, -((size - 1) // 2)]) for size in x.shape] for _ in range(2)])
        crops = np.maximum(-pads, 0).T
        expected = x[tuple(slice(front, size - back) for size, (front, back) in zip(x.shape, crops, strict=True))]
        constant = np.array(7, x.dtype)
        for axis, (front, back) in enumerate(np.maximum(pads, 0).T):
            size = expected.shape[axis]
            places = np.arange(-front, size + back)
            phases = places % max(2 * size - 2, 1)
            sources = {"wrap": places % size, "reflect": np.minimum(phases, 2 * size - 2 - phases)}
            expected = expected.take(sources.get(mode, places), axis, mode="clip")
            if mode == "constant":
                expected.swapaxes(0, axis)[(places < 0) | (places >= size)] = constant
        assert_same(run(device, "Pad", {"mode": mode}, data=x, pads=pads.ravel(), constant_value=constant), expected)


def test_tile(device, draws):
    for rng in draws:
        x = array_of(rng, device, shape_of(rng))
        repeats = np.array([pick(rng, [1, 1, 2, 3, 300 if x.size < 9 and x.ndim < 3 else 1]) for _ in x.shape])
        assert_same(run(device, "Tile", input=x, repeats=repeats), np.tile(x, repeats))


def test_transpose(device, draws):
    for rng in draws:
        shape = (pick(rng, [1, 3]), pick(rng, [2, 17, 70]), pick(rng, [1, 2]), pick(rng, [2, 3, 16, 133]))
        x, perm = array_of(rng, device, shape), rng.permutation(4).tolist()
        assert_same(run(device, "Transpose", {"perm": perm}, x=x), x.transpose(perm))


def test_blocks_of_pixels(device, draws):
    for rng in draws[::2]:
        n, c, h, w, side = 2, pick(rng, [1, 3]), pick(rng, [1, 5]), pick(rng, [1, 4, 37, 140]), pick(rng, [1, 2, 3])
        deep = array_of(rng, device, (n, c * side * side, h, w))
        attrs = {"blocksize": side, "mode": pick(rng, ["DCR", "CRD"])}
        if attrs["mode"] == "DCR":
            wide = deep.reshape(n, side, side, c, h, w).transpose(0, 3, 4, 1, 5, 2)
        else:
            wide = deep.reshape(n, c, side, side, h, w).transpose(0, 1, 4, 2, 5, 3)
        wide = wide.reshape(n, c, h * side, w * side)
        assert_same(run(device, "DepthToSpace", attrs, input=deep), wide)
        assert_same(run(device, "SpaceToDepth", attrs, input=wide), deep)


def test_reverse_sequence(device, draws):
    for rng in draws[::2]:
        x, time = array_of(rng, device, shape_of(rng, 2)), pick(rng, [0, 1])
        lengths = rng.integers(x.shape[time] + 1, size=x.shape[1 - time])
        expected = x.copy()
        for sequence, length in zip(expected.swapaxes(0, 1 - time), lengths, strict=True):
            sequence[:length] = sequence[:length][::-1].copy()
        attrs = {"time_axis": time, "batch_axis": 1 - time}
        assert_same(run(device, "ReverseSequence", attrs, input=x, sequence_lens=lengths), expected)


def element_indices(rng, shape):
    """An axis, indices along it, and the coordinates that they stand for."""
    axis = int(rng.integers(-len(shape), len(shape)))
    sizes = [pick(rng, [size, size, (size + 1) // 2]) for size in shape]
    sizes[axis] = pick(rng, [1, 5, 40, 1100]) if math.prod(sizes) < 50 * sizes[axis] else sizes[axis]
    indices = rng.integers(-shape[axis], shape[axis], sizes).astype(pick(rng, [np.int32, np.int64]))
    places = list(np.indices(sizes))
    places[axis] = indices
    return axis, indices, tuple(places)


def test_gather_elements(device, draws):
    for rng in draws:
        x = array_of(rng, device, shape_of(rng))
        axis, indices, places = element_indices(rng, x.shape)
        assert_same(run(device, "GatherElements", {"axis": axis}, data=x, indices=indices), x[places])


@pytest.mark.parametrize("name", ["ScatterElements", "ScatterND"])
def test_scatters(device, draws, name):
    for rng in draws:
        x = array_of(rng, device, shape_of(rng))
        real = x.dtype.kind not in "iu"
        reduction = pick(rng, ["none", "none", "add", "mul", "max", "min", "mean"])
        attrs = {"reduction": reduction}
        if name == "ScatterElements":
            attrs["axis"], indices, places = element_indices(rng, x.shape)
        else:
            count = pick(rng, [1, 7, 1100]) if x.size < 200 else 9
            places = tuple(rng.integers(-size, size, count) for size in x.shape[: rng.integers(x.ndim) + 1])
            indices = np.stack(places, -1)
        shape = x[places].shape
        updates = (rng.uniform(0.98, 1.02, shape) if real else rng.integers(-(2**63), 2**63, shape) | 1).astype(x.dtype)
        y = run(device, name, attrs, data=x, indices=indices, updates=updates)

        wide = np.float64 if real else (object if reduction == "mean" else x.dtype)
        expected, terms = x.astype(wide), np.ones(x.shape, int)
        np.add.at(terms, places, 1)
        if reduction == "none":
            expected[places] = updates
        else:
            combine = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}.get(reduction, np.add)
            combine.at(expected, places, updates.astype(wide))
        if reduction == "mean":
            expected = expected / terms if real else expected // terms.astype(object)
        if real:
            unit = (np.sqrt(terms) + 4) * (2.0**-52 if x.dtype == np.float64 else 2.0**-23)
            assert_close(y, expected, unit * (np.abs(expected) + 2 * np.abs(x.astype(wide))))
        else:
            assert_same(y, expected.astype(x.dtype))


@pytest.mark.parametrize("length", [600, 20000])
def test_sums_of_updates_of_every_size(device, length):
    rng, sizes = np.random.default_rng(0), np.float32([1e-30, 1e-3, 1, 1e9, 3e33, 0, 1, 1, 1, 1])
    indices = rng.integers(0, len(sizes), length)
    updates = (rng.standard_normal(length) * 2.0 ** rng.integers(-20, 1, length) * sizes[indices]).astype(np.float32)
    indices[:6], updates[:6] = [6, 7, 8, 8, 9, 9], [np.inf, -np.inf, np.inf, -np.inf, np.inf, np.nan]
    expected, weight = sizes.astype(np.float64), sizes.astype(np.float64)
    with np.errstate(invalid="ignore"):
        np.add.at(expected, indices, updates)
    np.add.at(weight, indices[6:], np.abs(updates[6:]))
    add = {"reduction": "add"}
    y = run(device, "ScatterElements", add, data=sizes, indices=indices, updates=updates)
    assert_close(y, expected, (np.sqrt(length / len(sizes)) if device.kind == "cpu" else 1) * 2.0**-23 * weight)
    if device.kind == "webgpu":
        backwards = run(device, "ScatterElements", add, data=sizes, indices=indices[::-1], updates=updates[::-1])
        assert_same(backwards, y)


@pytest.mark.parametrize(("size", "length"), [(300, 700), (4096, 130)])
def test_the_last_update_of_a_line_stays(device, size, length):
    x, updates = random_array(0, (3, 4, size)), random_array(1, (3, 2, length))
    indices = np.random.default_rng(0).integers(-size, size, updates.shape)
    expected = x.copy()
    np.put_along_axis(expected[:, :2], indices, updates, 2)
    assert_same(run(device, "ScatterElements", {"axis": 2}, data=x, indices=indices, updates=updates), expected)
    indices[2, 1, 77] = size
    with pytest.raises(kernelry.Error, match=f"indices holds {size}"):
        run(device, "ScatterElements", {"axis": 2}, data=x, indices=indices, updates=updates)


@pytest.mark.parametrize(("dtype", "sizes"), [(np.float16, [4, 600, 12]), (np.float32, [8, 4, 4, 40, 4, 4, 16])])
def test_parts_that_move_together(device, dtype, sizes):
    x = random_array(0, (5, 3, sum(sizes)), dtype)
    parts = np.split(x, np.cumsum(sizes[:-1]), 2)
    split, concat = (kernelry.get_kernel(f"ai.onnx.{name}", device=device) for name in ("Split", "Concat"))
    settings = {"attrs": {"axis": 2}, "variant": "together" if device.kind == "webgpu" else None}
    for got, expected in zip(split(input=x, split=sizes, **settings).values(), parts, strict=True):
        assert_same(got, expected)
    assert_same(concat(**{f"inputs{i}": part.copy() for i, part in enumerate(parts)}, **settings)["c"], x)


def test_one_hot(device, draws):
    for rng in draws:
        shape = shape_of(rng, 0)
        depth, axis = pick(rng, [1, 3, 8]), int(rng.integers(-len(shape) - 1, len(shape) + 1))
        indices = rng.integers(-depth - 2, depth + 2, shape).astype(pick(rng, [np.int64, np.int8, np.float32]))
        values = array_of(rng, device, (2,))
        marked = (indices[..., None] == np.arange(depth)) | (indices[..., None] == np.arange(-depth, 0))
        y = run(device, "OneHot", {"axis": axis}, indices=np.asarray(indices), depth=np.array(depth), values=values)
        assert_same(y, values[np.moveaxis(marked, -1, axis).astype(int)])


def test_col2im(device, draws):
    for rng in draws:
        rank = rng.integers(1, 4)
        taps, strides, dilations = rng.integers(1, 4, (3, rank))
        pads, image = rng.integers(3, size=(2, rank)), rng.integers(7, 13, rank)
        padded = image + pads.sum(0)
        blocks = (padded - (taps - 1) * dilations - 1) // strides + 1
        x = rng.integers(-4, 5, (2, 3, *taps, *blocks)).astype(pick(rng, [*float_types(device), np.int32, np.int64]))
        sums = np.zeros((2, 3, *padded))
        for tap in itertools.product(*map(range, taps)):
            pixels = map(slice, tap * dilations, tap * dilations + blocks * strides, strides)
            sums[(..., *pixels)] += x[(slice(None), slice(None), *tap)]
        attrs = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.ravel().tolist()}
        y = run(device, "Col2Im", attrs, input=x.reshape(2, -1, blocks.prod()), image_shape=image, block_shape=taps)
        assert_same(y, sums[(..., *map(slice, pads[0], pads[0] + image))].astype(x.dtype))


def test_more_tensors_than_a_shader_can_bind(browser):
    g = Graph()
    parts = g.Split(g.input(3, 40), axis=1, num_outputs=20, outputs=20)
    joined = g.Concat(*[g.input(3, 2) for _ in range(12)], *parts[::-1], axis=0)
    g.checked(joined, *parts, device=browser)


def test_borders_keep_the_order_of_axes_in_a_model(device):
    g = Graph(opset=19)
    image = g.Transpose(g.input(2, 5, 6, 4), perm=[0, 3, 1, 2])
    padded = g.Pad(image, [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect")
    g.checked(g.Relu(g.Tile(padded, [1, 2, 1, 1])), device=device)
