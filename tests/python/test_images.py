"""Pooling, resizing, sampling and convolutions, with drawn shapes, strides, types and attributes."""

import math

import numpy as np
import pytest

import image_references as reference
import kernelry
from graphs import Graph
from support import LAYOUTS, assert_close, float_types, random_array


class Draw:
    def __init__(self, device, seed):
        self.device = device
        self.rng = np.random.default_rng(seed)
        self.dtype = self.pick(np.float32, *float_types(device))
        self.unit = 2.0**-52 if self.dtype == np.float64 else 2.0**-23

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def picks(self, count, *choices):
        return [self.pick(*choices) for _ in range(count)]

    def array(self, *shape):
        seed, layout = self.rng.integers(1 << 30), self.pick(*LAYOUTS, "channels last", "channels last")
        if layout != "channels last":
            return random_array(seed, shape, self.dtype, layout)
        return np.moveaxis(
            random_array(seed, (shape[0], *shape[2:], *shape[1:2]), self.dtype), -1, min(1, len(shape) - 1)
        )

    def image(self, rank, channels=None):
        sizes = [*self.picks(rank - 1, 1, 2, 5, 8), self.pick(1, 3, 8, 21, 70 if rank < 3 else 9)]
        return self.array(self.pick(1, 2), channels or self.pick(1, 3, 4, 8, 19, 68), *sizes)

    def multiples(self, step, low, high, *shape):
        """Coordinates on which no arithmetic rounds, and that often are ties."""
        return (np.round(self.rng.uniform(low, high, shape) / step) * step).astype(self.dtype)

    def kernel(self, name):
        return kernelry.get_kernel(f"ai.onnx.{name}", device=self.device)


@pytest.fixture
def draws(request, device):
    """Fewer on WebGPU, where each compiles a shader."""
    count = (24 if device.kind == "cpu" else 2) * (10 if request.config.getoption("--full") else 1)
    return [Draw(device, [i, *request.node.name.encode()]) for i in range(count)]


def wide(*arrays):
    return [None if array is None else array.astype(np.float64) for array in arrays]


def given(**inputs):
    return {key: value for key, value in inputs.items() if value is not None}


@pytest.mark.parametrize("name", ["MaxPool", "AveragePool", "LpPool"])
def test_pools(draws, name):
    for d in draws:
        rank = d.pick(1, 2, 2, 3)
        x = d.image(rank)
        attrs = {"strides": d.picks(rank, 1, 2, 3, 9), "dilations": d.picks(rank, 1, 1, 2)}
        attrs |= d.pick(
            {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER")}, *[{"pads": d.picks(2 * rank, 0, 0, 1, 3)}] * 2
        )
        attrs["kernel_shape"] = [
            min(d.pick(1, 2, 3, 7, 50), (size - 1) // step + 1)
            for size, step in zip(x.shape[2:], attrs["dilations"], strict=True)
        ]
        attrs["ceil_mode"] = d.pick(0, 1)
        own = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[name]
        attrs[own] = d.pick(1, 2, 3) if name == "LpPool" else d.pick(0, 1)
        expected, indices = reference.pool(name, *wide(x), attrs)
        size = 0 if name == "MaxPool" else reference.pool(name, np.abs(*wide(x)), attrs)[0]
        tolerance = size * d.unit * (math.sqrt(math.prod(attrs["kernel_shape"])) + 4 + 20 * (name == "LpPool"))
        got = d.kernel(name)(x=x, attrs=attrs, outputs={"indices": None} if name == "MaxPool" and d.pick(0, 1) else {})
        assert_close(got["y"], expected, tolerance)
        np.testing.assert_array_equal(got.get("indices", indices), indices)


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
@pytest.mark.parametrize("name", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("shape", [(3, 101, 35, 35), (2, 997, 7, 6), (1, 450, 4, 3, 19)])
def test_many_small_planes_are_each_pooled_alone(isa, name, shape):
    x = np.flip(random_array(1, shape), (0, 1))
    attrs = {"kernel_shape": [3] * (x.ndim - 2), "pads": [1] * (2 * x.ndim - 4)}
    y = kernelry.get_kernel(f"ai.onnx.{name}", device=kernelry.Device("cpu", isa=isa))(x=x, attrs=attrs)["y"]
    assert_close(y, reference.pool(name, *wide(x), attrs)[0], 1e-6)


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_convolutions_padding_is_zeros_whatever_lies_beside_the_row(isa, dtype):
    x, w = random_array(1, (2, 7, 13, 11), dtype), random_array(2, (24, 7, 3, 3), dtype)
    x[0, 3, 5, -1] = x[1, 2, -1, -1] = np.nan
    attrs = {"pads": [1, 1, 1, 1], "strides": [1, 1], "dilations": [1, 1], "group": 1}
    y = kernelry.get_kernel("ai.onnx.Conv", device=kernelry.Device("cpu", isa=isa))(x=x, w=w, attrs=attrs)["y"]
    assert np.isnan(y).sum() == 24 * (6 + 4)
    assert_close(y, reference.conv(*wide(x, w), None, attrs), 2e-5)


def test_resize(draws):
    transformations = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for d in draws:
        x = d.image(d.pick(1, 2, 2, 3), d.pick(1, 3, 8, 12))
        attrs = {
            "mode": d.pick("nearest", "linear", "cubic"),
            "coordinate_transformation_mode": d.pick(*transformations, "tf_crop_and_resize"),
            "nearest_mode": d.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
            "antialias": d.pick(0, 1),
            "exclude_outside": d.pick(0, 1),
            "cubic_coeff_a": d.pick(-0.75, -0.5),
            "extrapolation_value": 3.0,
        }
        scales = [1.0, d.pick(1.0, 1.0, 1.0, 2.0), *d.picks(x.ndim - 2, 0.125, 0.5, 0.75, 1.0, 2.0, 2.25)]
        if d.pick(0, 1):
            attrs["scales"] = [scale if scale * size >= 1 else 1.0 for scale, size in zip(scales, x.shape, strict=True)]
        else:
            attrs["sizes"] = [int(size * scale) + (scale != 1) for scale, size in zip(scales, x.shape, strict=True)]
        if attrs["coordinate_transformation_mode"] == "tf_crop_and_resize":
            attrs["roi"] = [
                0.0,
                0.0,
                *d.picks(x.ndim - 2, -0.25, 0.0, 0.5),
                1.0,
                1.0,
                *d.picks(x.ndim - 2, 0.25, 1.0, 1.5),
            ]
        tolerance = (
            0
            if attrs["mode"] == "nearest"
            else 8 * d.unit * float(np.abs(x).max()) * (1 + 10 * (d.dtype == np.float64))
        )
        assert_close(d.kernel("Resize")(x=x, attrs=attrs)["y"], reference.resize(*wide(x), attrs), tolerance)


def test_grid_sample(draws):
    for d in draws:
        rank = d.pick(1, 2, 2, 3)
        x = d.image(rank)
        attrs = {"mode": d.pick("nearest", "linear", "cubic"), "align_corners": d.pick(0, 1)}
        attrs["padding_mode"] = d.pick("zeros", "border", "reflection")
        far, shape = d.pick(1, 1.5, 11), (len(x), *d.picks(rank - 1, 1, 3, 6), d.pick(2, 17, 80), rank)
        grid = d.multiples(2.0**-4 if attrs["mode"] == "nearest" else 2.0**-18, -far, far, *shape)
        expected = reference.grid_sample(*wide(x, grid), attrs)
        tolerance = (
            0
            if attrs["mode"] == "nearest"
            else 8 * d.unit * float(np.abs(x).max()) * (1 + 10 * (d.dtype == np.float64))
        )
        assert_close(d.kernel("GridSample")(x=x, grid=grid, attrs=attrs)["y"], expected, tolerance)


def test_a_grid_is_as_precise_far_from_the_start(device):
    x, grid = random_array(0, (1, 1, 3001)), np.tanh(random_array(1, (1, 500, 1)))
    y = kernelry.get_kernel("ai.onnx.GridSample", device=device)(x=x, grid=grid)["y"]
    expected = reference.grid_sample(*wide(x, grid), {})
    assert_close(y, expected, 1e-5 * np.abs(expected) + 1e-6)


def test_affine_grid(draws):
    for d in draws[::2]:
        rank, corners = d.pick(2, 3), d.pick(0, 1)
        size = [d.pick(1, 3), 2, *d.picks(rank - 1, 1, 2, 7), d.pick(1, 5, 32, 801)]
        theta = d.array(size[0], rank, rank + 1)
        grid = d.kernel("AffineGrid")(theta=theta, size=np.int64(size), attrs={"align_corners": corners})["grid"]
        assert_close(grid, reference.affine_grid(*wide(theta), size, corners), 8 * d.unit * float(np.abs(theta).max()))


def test_roi_align(draws):
    for d in draws:
        x = d.image(2)
        attrs = {"mode": d.pick("avg", "max"), "sampling_ratio": d.pick(0, 0, 2, 3), "spatial_scale": d.pick(1.0, 0.5)}
        attrs |= {"output_height": d.pick(1, 3, 9), "output_width": d.pick(1, 7, 14)}
        attrs["coordinate_transformation_mode"] = d.pick("half_pixel", "output_half_pixel")
        rois = d.multiples(2.0**-12, -3, np.array(x.shape[:1:-1] * 2) + 3, 5, 4)
        images = d.rng.integers(len(x), size=5)
        y = d.kernel("RoiAlign")(x=x, rois=rois, batch_indices=images, attrs=attrs)["y"]
        # A position's error grows with the region, and a sample's with that.
        tolerance = d.unit * (8 + 2 * max(x.shape[2:])) * float(np.abs(x).max())
        assert_close(y, reference.roi_align(*wide(x, rois), images, attrs), tolerance)


def test_max_roi_pool(draws):
    for d in draws:
        x = d.image(2)
        attrs = {"pooled_shape": d.picks(2, 1, 3, 7, 11), "spatial_scale": d.pick(1.0, 0.5)}
        rois = d.multiples(0.5, -3, np.array([1, *x.shape[:1:-1] * 2]) + 3, 20, 5)
        rois[:, 0] = d.rng.integers(len(x), size=20)
        y = d.kernel("MaxRoiPool")(x=x, rois=rois, attrs=attrs)["y"]
        assert_close(y, reference.max_roi_pool(*wide(x, rois), attrs), 0)


def test_deform_conv(draws):
    for d in draws[::2]:
        rank, groups, offset_groups = d.pick(1, 2, 2, 3), d.pick(1, 2), d.pick(1, 2)
        x = d.image(rank, d.pick(2, 8, 10))
        w = d.array(groups * d.pick(1, 5), x.shape[1] // groups, *d.picks(rank, 1, 2, 3))
        attrs = {"strides": d.picks(rank, 1, 2), "dilations": d.picks(rank, 1, 2), "pads": d.picks(2 * rank, 2, 3)}
        pixels = reference.pool("MaxPool", x[:1, :1].astype(float), attrs | {"kernel_shape": w.shape[2:]})[0].shape[2:]
        attrs |= {"group": groups, "offset_group": offset_groups}
        offset = d.array(len(x), offset_groups * w[0, 0].size * rank, *pixels)
        bias, mask = d.pick(None, d.array(len(w))), d.pick(None, d.array(len(x), offset.shape[1] // rank, *pixels))
        y = d.kernel("DeformConv")(x=x, w=w, offset=offset, attrs=attrs, **given(bias=bias, mask=mask))["y"]
        x, w, bias, mask = wide(x, w, bias, mask)
        offset = wide(offset)[0].astype(np.longdouble)  # adding a pixel's place must not round it
        sizes = [None if array is None else np.abs(array) for array in (bias, mask)]
        size = reference.deform_conv(np.abs(x), np.abs(w), offset, *sizes, attrs)
        expected = reference.deform_conv(x, w, offset, bias, mask, attrs)
        assert_close(y, expected, d.unit * ((math.sqrt(w[0].size) + 4) * size + 8))


@pytest.mark.parametrize("depthwise", [False, True])
def test_conv(draws, depthwise):
    for d in draws:
        rank, groups = d.pick(1, 2, 2, 3), d.pick(1, 3, 9) if depthwise else d.pick(1, 1, 2)
        ins, outs = (1, 1) if depthwise else (d.pick(1, 3, 50), d.pick(1, 5, 14))
        sizes = [*d.picks(rank - 1, 1, 4, 9 if rank == 3 else 47), d.pick(2, 7, 30, *[70, 600][: 3 - rank])]
        x = d.array(d.pick(1, 2), groups * ins, *sizes)
        x = d.pick(x, np.ascontiguousarray(x))
        w, bias = d.array(groups * outs, ins, *d.picks(rank, 1, 2, 3, 3, 5)), d.pick(None, d.array(groups * outs))
        attrs = {"strides": d.picks(rank, 1, 1, 2, 3, 5), "dilations": d.picks(rank, 1, 1, 2), "group": groups}
        reaches = [(taps - 1) * step + 1 for taps, step in zip(w.shape[2:], attrs["dilations"], strict=True)]
        ends = [max(d.pick(0, 1, 3), reach - size) for reach, size in zip(reaches, sizes, strict=True)]
        attrs["pads"] = [*d.picks(rank, 0, 1, 6), *ends]
        expected = reference.conv(*wide(x, w, bias), attrs)
        size = reference.conv(*(a if a is None else np.abs(a) for a in wide(x, w, bias)), attrs)
        y = d.kernel("Conv")(x=x, w=w, attrs=attrs, **given(bias=bias))["y"]
        assert_close(y, expected, size * d.unit * (math.sqrt(w[0].size) + 4))


def test_conv_transpose(draws):
    for d in draws:
        rank, groups = d.pick(1, 2, 2, 3), d.pick(1, 1, 2)
        x = d.image(rank, groups * d.pick(1, 3, 8))
        attrs = {"strides": d.picks(rank, 1, 2, 2, 3), "dilations": d.picks(rank, 1, 1, 1, 2), "group": groups}
        taps = d.pick(d.picks(rank, 1, 2, 3, 5), [stride * d.pick(1, 2) for stride in attrs["strides"]])
        w, bias = d.array(x.shape[1], d.pick(1, 5), *taps), None
        attrs["output_padding"] = [d.pick(0, stride - 1) for stride in attrs["strides"]]
        full = reference.conv_transpose(*wide(x, w, bias), attrs).shape
        bias = d.pick(None, d.array(full[1]))
        pads = {"pads": [min(d.pick(0, 1, 4), (size - 1) // 2) for size in full[2:] * 2]}
        shape = {"output_shape": [max(size + d.pick(-3, 0, 1, 4), 1) for size in full[2:]]}
        attrs |= d.pick(pads, pads, shape, {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER")})
        expected = reference.conv_transpose(*wide(x, w, bias), attrs)
        size = reference.conv_transpose(*(a if a is None else np.abs(a) for a in wide(x, w, bias)), attrs)
        whole = all(
            k % s == 0 and 1 in (s, step) for k, s, step in zip(taps, attrs["strides"], attrs["dilations"], strict=True)
        )
        for variant in [None, *["phases"] * (whole and rank + groups < 5)]:
            y = d.kernel("ConvTranspose")(x=x, w=w, attrs=attrs, **given(bias=bias, variant=variant))["y"]
            assert_close(y, expected, size * d.unit * (math.sqrt(w[:, 0].size) + 4))


def test_images_whose_channels_are_last_in_a_model(device):
    g = Graph()
    x, grid = g.input(2, 4, 6, 5), g.input(2, 7, 3, 2)
    w = g.normal(4, 4, 4, 4)
    mixed = g.Conv(x, np.eye(4, dtype=np.float32)[..., None, None])
    pooling, spreading = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}, {"strides": [2, 2], "pads": [1, 1, 1, 1]}
    results = [
        g.AveragePool(mixed, **pooling),
        g.Resize(mixed, "", np.float32([1, 1, 2, 2]), mode="linear"),
        g.GridSample(mixed, grid),
        g.ConvTranspose(mixed, w, **spreading),
    ]
    got = g.session(*map(g.Neg, results), device=device).run(None, g.feeds)
    x, grid, w = wide(g.feeds[x], g.feeds[grid], w)
    expected = [
        reference.pool("AveragePool", x, pooling)[0],
        reference.resize(x, {"scales": [1, 1, 2, 2], "mode": "linear"}),
        reference.grid_sample(x, grid, {}),
        reference.conv_transpose(x, w, None, spreading),
    ]
    for one, right in zip(got, expected, strict=True):
        assert_close(one, -right, 1e-5)
