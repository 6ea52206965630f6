"""Fourier transforms, windows and mel filters against NumPy."""

import numpy as np
import pytest

import kernelry
from drawing import draws_for, onnxruntime_outputs, pick
from support import LAYOUTS, assert_close, float_types, random_array


def as_complex(x):
    x = x.astype(np.float64)
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


def assert_spectrum(y, expected, axis):
    """An FFT's error is a few units of its results' mean size for each stage."""
    size = np.sqrt(np.mean(np.abs(expected) ** 2, axis, keepdims=True))[..., None]
    unit = 4 * np.log2(2 * expected.shape[axis]) * (2.0**-52 if y.dtype == np.float64 else 2.0**-23)
    assert_close(y, np.stack([expected.real, expected.imag][: y.shape[-1]], -1), unit * size)


def check_dft(device, x, axis, length, inverse, onesided):
    attrs = {"axis": axis, "dft_length": length, "inverse": inverse, "onesided": onesided}
    y = kernelry.get_kernel("ai.onnx.DFT", device=device)(x=x, attrs=attrs)["y"]
    transform = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]][inverse][onesided]
    assert_spectrum(y, transform(as_complex(x), length, axis % x.ndim), axis % x.ndim)


def test_dft(request, device):
    rng = np.random.default_rng(0)
    for draw in draws_for(request, device, 150, 4):
        length = pick(rng, 1, 2, 3, 8, 30, 31, 37, 64, 77, 400, 509, 1024, 1500, 2048, 4096, 6000)
        inverse, onesided = pick(rng, 0, 1), pick(rng, 0, 1)
        shape = [pick(rng, 1, 2, 5, 19 if length < 100 else 1) for _ in range(rng.integers(3))]
        axis = int(rng.integers(len(shape) + 1))
        shape.insert(axis, max(length + pick(rng, 0, 0, -3, 2), 1))
        parts = 1 + inverse if onesided else pick(rng, 1, 2)
        x = random_array(draw, (*shape, parts), pick(rng, *float_types(device)), pick(rng, *LAYOUTS[:4]))
        check_dft(device, x, axis - pick(rng, 0, x.ndim), length, inverse, onesided)


@pytest.mark.parametrize("length", [1 << 15, 5003])
def test_long_transforms_take_several_passes(any_device, length):
    check_dft(any_device, random_array(0, (length, 2)), 0, length, 0, 0)


def test_stft(request, device):
    rng = np.random.default_rng(1)
    kernel = kernelry.get_kernel("ai.onnx.STFT", device=device)
    for draw in draws_for(request, device, 40, 2):
        length, step, parts = pick(rng, 1, 16, 41, 400), pick(rng, 1, 7, 160), pick(rng, 1, 2)
        dtype, onesided = pick(rng, *float_types(device)), pick(rng, 0, 1) if parts == 1 else 0
        x = random_array(draw, (pick(rng, 1, 3), length + step * pick(rng, 0, 4, 21) + step // 2, parts), dtype)
        window = pick(rng, {}, {"window": random_array(draw, (length,), dtype)})
        y = kernel(signal=x, **window, attrs={"frame_step": step, "frame_length": length, "onesided": onesided})["y"]
        frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), length, 1)[:, ::step]
        frames = frames * np.float64(window.get("window", 1))
        assert_spectrum(y, (np.fft.rfft if onesided else np.fft.fft)(frames), 2)


@pytest.mark.parametrize(("name", "window"), [("Hann", np.hanning), ("Hamming", np.hamming), ("Blackman", np.blackman)])
def test_windows(device, name, window):
    kernel = kernelry.get_kernel(f"ai.onnx.{name}Window", device=device)
    for size, periodic in [(0, 1), (401, 0), (4096, 1)]:
        y = kernel(attrs={"size": size, "periodic": periodic})["y"]
        assert_close(y, window(size + periodic)[:size], 1e-6)
    if device.kind == "cpu":
        assert_close(kernel(attrs={"size": 99, "periodic": 0, "output_datatype": 11})["y"], window(99), 1e-14)


@pytest.mark.parametrize("code", [1, 6])
def test_mel_filters_are_onnxruntimes(device, code):
    sizes = {"num_mel_bins": 80, "dft_length": 512, "sample_rate": 16000}
    inputs = {name: np.array(size) for name, size in sizes.items()}
    inputs |= {"lower_edge_hertz": np.array(20, np.float32), "upper_edge_hertz": np.array(7600, np.float32)}
    op = "ai.onnx.MelWeightMatrix"
    y = kernelry.get_kernel(op, device=device)(**inputs, attrs={"output_datatype": code})["y"]
    expected = onnxruntime_outputs(op, list(inputs), inputs, ["y"], {})["y"]
    np.testing.assert_allclose(y, expected.astype(y.dtype), atol=1e-6)
