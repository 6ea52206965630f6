"""Pooling, resizing, sampling and transposed convolution by their definitions, in float64."""

import itertools
import math
from fractions import Fraction

import numpy as np


def cubic(d, a=-0.75):
    d = np.abs(d)
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, np.where(d < 2, a * (d**3 - 5 * d**2 + 8 * d - 4), 0))


def positions(sizes):
    return itertools.product(*map(range, sizes))


def windows(size, taps, stride, dilation, pads, attrs):
    """For each output of an axis, the places of the taps that count_include_pad counts."""
    reach = (taps - 1) * dilation + 1
    if attrs.get("auto_pad", "NOTSET").startswith("SAME"):
        outputs = -(-size // stride)
        total = max((outputs - 1) * stride + reach - size, 0)
        pads = (total // 2, total - total // 2)[:: 1 if attrs["auto_pad"] == "SAME_UPPER" else -1]
    else:
        outputs = (math.ceil if attrs.get("ceil_mode") else math.floor)((size + sum(pads) - reach) / stride) + 1
        outputs -= bool(attrs.get("ceil_mode")) and (outputs - 1) * stride >= size + pads[0]
    starts = [o * stride - pads[0] for o in range(outputs)]
    end = size + pads[1] if dilation == 1 else math.inf
    return [range(start, min(start + reach, end), dilation) for start in starts]


def spatial(attrs, rank):
    return attrs.get("strides", [1] * rank), attrs.get("dilations", [1] * rank), attrs.get("pads", [0] * 2 * rank)


def pool(name, x, attrs):
    """The result, and MaxPool's indices."""
    sizes, rank = x.shape[2:], x.ndim - 2
    strides, dilations, pads = spatial(attrs, rank)
    axes = [
        windows(sizes[i], attrs["kernel_shape"][i], strides[i], dilations[i], pads[i::rank], attrs) for i in range(rank)
    ]
    numbers = np.arange(math.prod(sizes)).reshape(sizes, order="F" if attrs.get("storage_order") else "C")
    images = np.arange(x.shape[0] * x.shape[1]).reshape(x.shape[:2]) * numbers.size
    y = np.full((*x.shape[:2], *map(len, axes)), -np.inf if name == "MaxPool" else 0.0)
    indices = np.full(y.shape, -1)
    for at in positions(y.shape[2:]):
        taps = [axis[o] for axis, o in zip(axes, at, strict=True)]
        inside = np.ix_(*([p for p in places if 0 <= p < size] for places, size in zip(taps, sizes, strict=True)))
        if numbers[inside].size == 0:
            continue
        values = x[(..., *inside)].reshape(*x.shape[:2], -1)
        if name == "MaxPool":
            y[(..., *at)] = values.max(-1)
            indices[(..., *at)] = images + numbers[inside].ravel()[values.argmax(-1)]
        elif name == "AveragePool":
            y[(..., *at)] = values.sum(-1) / (
                math.prod(map(len, taps)) if attrs.get("count_include_pad") else values.shape[-1]
            )
        else:
            y[(..., *at)] = np.linalg.norm(values, attrs.get("p", 2), -1)
    return y, indices


def resize_position(o, size, outputs, scale, region, transformation):
    half = Fraction(1, 2)
    if transformation in ("align_corners", "tf_crop_and_resize"):
        start, end = region
        if outputs == 1:
            return 0 if transformation == "align_corners" else (start + end) * half * (size - 1)
        return (start + (end - start) * Fraction(o, outputs - 1)) * (size - 1)
    if transformation == "asymmetric" or (transformation == "pytorch_half_pixel" and outputs == 1):
        return o / scale
    shift = half * (size - outputs / scale) if transformation == "half_pixel_symmetric" else 0
    return shift + (o + half) / scale - half


def resize_matrix(size, outputs, scale, region, attrs):
    """The weights of one axis, with rows of zeros for what is cropped."""
    transformation = attrs.get("coordinate_transformation_mode", "half_pixel")
    matrix = np.zeros((outputs, size))
    for o in range(outputs):
        position = resize_position(o, size, outputs, scale, region, transformation)
        if transformation == "tf_crop_and_resize" and not 0 <= position <= size - 1:
            continue
        if attrs.get("mode", "nearest") == "nearest":
            rounded = {
                "floor": math.floor(position),
                "ceil": math.ceil(position),
                "round_prefer_floor": math.ceil(position - Fraction(1, 2)),
                "round_prefer_ceil": math.floor(position + Fraction(1, 2)),
            }[attrs.get("nearest_mode", "round_prefer_floor")]
            matrix[o, np.clip(rounded, 0, size - 1)] = 1
            continue
        squeeze = min(float(scale), 1) if attrs.get("antialias") else 1
        places = math.floor(position) + np.arange(-math.ceil(2 / squeeze), math.ceil(2 / squeeze) + 1)
        d = (places - float(position)) * squeeze
        weights = cubic(d, attrs.get("cubic_coeff_a", -0.75)) if attrs["mode"] == "cubic" else np.maximum(1 - abs(d), 0)
        if attrs.get("exclude_outside"):
            weights *= (places >= 0) & (places < size)
        np.add.at(matrix[o], np.clip(places, 0, size - 1), weights / weights.sum())
    return matrix


def resize(x, attrs):
    """With scales or sizes, and perhaps roi, for all axes."""
    cropped = np.zeros((), bool)
    for axis, size in enumerate(x.shape):
        scale = Fraction(attrs["scales"][axis]) if "scales" in attrs else Fraction(attrs["sizes"][axis], size)
        region = [Fraction(end) for end in attrs["roi"][axis :: x.ndim]] if "roi" in attrs else (0, 1)
        matrix = resize_matrix(size, math.floor(size * scale), scale, region, attrs)
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
        cropped = cropped[..., None] | ~matrix.any(1)
    return np.where(cropped, attrs.get("extrapolation_value", 0), x)


def interpolate(image, where, mode="linear", pad=None):
    """(C, ...) at the positions (r, ...). `pad` gives the place that a tap reads; without it those outside read 0."""
    total = 0
    for tap in itertools.product({"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[mode], repeat=len(where)):
        weight, places = 1, []
        for ahead, position, size in zip(tap, where, image.shape[1:], strict=True):
            place = np.floor(position).astype(int) + ahead
            weight = weight * (cubic(place - position) if mode == "cubic" else 1 - abs(place - position))
            place = pad(place, size) if pad else place
            weight = weight * ((place >= 0) & (place < size))
            places.append(np.clip(place, 0, size - 1))
        total = total + image[(..., *places)] * weight
    return total


def grid_sample(x, grid, attrs):
    corners, mode = attrs.get("align_corners", 0), attrs.get("mode", "linear")
    sizes = np.array(x.shape[2:])
    where = ((grid[..., ::-1] + 1) * (sizes - corners) - 1 + corners) / 2

    def padded(place, size):
        far = np.abs(place).max()
        how = "edge" if attrs["padding_mode"] == "border" else "reflect" if corners else "symmetric"
        return np.pad(np.arange(size), far, how)[place + far]

    pad = None if attrs.get("padding_mode", "zeros") == "zeros" else padded
    where = np.moveaxis(np.rint(where) if mode == "nearest" else where, -1, 1)
    return np.stack([interpolate(image, own, mode, pad) for image, own in zip(x, where, strict=True)])


def affine_grid(theta, size, corners):
    axes = [np.linspace(-1, 1, n) * (n - 1) / max(n - corners, 1) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("nji,...i->n...j", theta, points)


def roi_align(x, rois, images, attrs):
    bins = attrs["output_height"], attrs["output_width"]
    half = attrs.get("coordinate_transformation_mode", "half_pixel") == "half_pixel"
    y = np.zeros((len(rois), x.shape[1], *bins))
    for out, roi, image in zip(y, rois * attrs.get("spatial_scale", 1), images, strict=True):
        axes = []
        for start, end, count, size in zip(roi[1::-1], roi[:1:-1], bins, x.shape[2:], strict=True):
            length = end - start if half else max(end - start, 1)
            samples = attrs.get("sampling_ratio") or max(math.ceil(length / count), 0)
            position = start - half / 2 + (np.arange(count * samples) + 0.5) * length / max(count * samples, 1)
            clamped = np.clip(position, 0, size - 1)
            places = np.minimum(clamped.astype(int)[:, None] + [0, 1], size - 1)
            weights = np.stack([1 - clamped % 1, clamped % 1], -1) * ((position >= -1) & (position <= size))[:, None]
            axes.append((places.ravel(), weights.ravel()))
        (rows, down), (columns, across) = axes
        if rows.size and columns.size:
            terms = x[image][(..., *np.ix_(rows, columns))] * np.outer(down, across)
            terms = terms.reshape(-1, bins[0], rows.size // bins[0], bins[1], columns.size // bins[1])
            out[:] = terms.max((2, 4)) if attrs.get("mode") == "max" else 4 * terms.mean((2, 4))
    return y


def max_roi_pool(x, rois, attrs):
    bins = attrs["pooled_shape"]
    y = np.zeros((len(rois), x.shape[1], *bins))
    for out, roi in zip(y, rois, strict=True):
        scaled = roi[1:] * attrs.get("spatial_scale", 1)
        left, top, right, bottom = np.trunc(scaled + np.copysign(0.5, scaled))
        axes = []
        for start, end, count in ((top, bottom, bins[0]), (left, right, bins[1])):
            edges = np.arange(count + 1, dtype=np.float32) * (np.float32(max(end - start + 1, 1)) / np.float32(count))
            bounds = np.maximum(start + np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])], -1), 0).astype(int)
            axes.append([slice(*pair) for pair in bounds])
        for i, j in positions(bins):
            covered = x[int(roi[0]), :, axes[0][i], axes[1][j]]
            out[:, i, j] = covered.max((1, 2)) if covered.size else 0
    return y


def deform_patches(x, offset, mask, attrs):
    taps, groups, rank = attrs["kernel_shape"], attrs.get("offset_group", 1), x.ndim - 2
    strides, dilations, pads = spatial(attrs, rank)
    pixels = offset.shape[2:]
    offset = offset.reshape(len(x), groups, -1, rank, *pixels)
    mask = np.ones_like(offset[:, :, :, 0]) if mask is None else mask.reshape(len(x), groups, -1, *pixels)
    patches = np.zeros((len(x), groups, x.shape[1] // groups, math.prod(taps), *pixels))
    for n, g in positions((len(x), groups)):
        for t, tap in enumerate(positions(taps)):
            where = [np.indices(pixels)[i] * strides[i] + tap[i] * dilations[i] - pads[i] for i in range(rank)]
            patches[n, g, :, t] = interpolate(np.split(x[n], groups)[g], where + offset[n, g, t]) * mask[n, g, t]
    return patches.reshape(*x.shape[:2], -1, *pixels)


def deform_conv(x, w, offset, bias, mask, attrs):
    patches = deform_patches(x, offset, mask, attrs | {"kernel_shape": w.shape[2:]})
    groups, depth = attrs.get("group", 1), w[0].size
    y = w.reshape(groups, -1, depth) @ patches.reshape(len(x), groups, depth, -1)
    return (y.reshape(len(x), len(w), -1) + (0 if bias is None else bias[:, None])).reshape(
        len(x), -1, *offset.shape[2:]
    )


def conv(x, w, bias, attrs):
    rank, groups = x.ndim - 2, attrs["group"]
    padded = np.pad(x, [(0, 0), (0, 0), *zip(attrs["pads"][:rank], attrs["pads"][rank:], strict=True)])
    y = 0
    for tap in np.ndindex(w.shape[2:]):
        axes = zip(tap, w.shape[2:], padded.shape[2:], attrs["strides"], attrs["dilations"], strict=True)
        under = padded[(..., *(slice(t * d, size - (taps - 1 - t) * d, s) for t, taps, size, s, d in axes))]
        weights = w[(..., *tap)].reshape(groups, -1, w.shape[1])
        y = y + weights @ under.reshape(len(x), groups, w.shape[1], -1)
    y = y.reshape(len(x), len(w), *under.shape[2:])
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def conv_transpose(x, w, bias, attrs):
    rank, groups = x.ndim - 2, attrs.get("group", 1)
    strides, dilations, pads = map(np.array, spatial(attrs, rank))
    spread = np.array(x.shape[2:]) * strides
    full = spread - strides + (np.array(w.shape[2:]) - 1) * dilations + 1 + attrs.get("output_padding", 0)
    starts, outputs = pads[:rank], full - pads[:rank] - pads[rank:]
    if "output_shape" in attrs or "auto_pad" in attrs:
        outputs = np.array(attrs.get("output_shape", spread))
        starts = (full - outputs + (attrs.get("auto_pad") != "SAME_UPPER")) // 2
    y = np.zeros((len(x), groups, w.shape[1], *outputs))
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    for tap in positions(w.shape[3:]):
        places = [np.arange(x.shape[3 + i]) * strides[i] + tap[i] * dilations[i] - starts[i] for i in range(rank)]
        kept = [(p >= 0) & (p < size) for p, size in zip(places, outputs, strict=True)]
        terms = np.einsum("ngc...,gcm->ngm...", x[(..., *np.ix_(*kept))], w[(..., *tap)])
        y[(..., *np.ix_(*(p[k] for p, k in zip(places, kept, strict=True))))] += terms
    y = y.reshape(len(x), groups * w.shape[2], *outputs)
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)
