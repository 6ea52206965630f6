import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelry
from support import LAYOUTS, ROOT, assert_product, float_types, random_array


def check_drawn_call(device, data, sizes):
    m, k, n = (data.draw(sizes) for _ in range(3))
    dtype = data.draw(st.sampled_from(float_types(device)))
    layouts = st.sampled_from(LAYOUTS)
    a, b = random_array(1, (m, k), dtype, data.draw(layouts)), random_array(2, (k, n), dtype, data.draw(layouts))
    bias_shape = data.draw(st.sampled_from([None, (), (1,), (n,), (1, n), (m, 1), (m, n)]))
    bias = None if bias_shape is None else random_array(3, bias_shape, dtype, data.draw(layouts))
    trans_a, trans_b, resident = (data.draw(st.booleans()) for _ in range(3))
    alpha, beta = data.draw(st.sampled_from([(1.0, 1.0), (-0.75, 2.5), (0.0, 0.0)]))
    given_b = b.T if trans_b else b
    call = {
        "a": a.T if trans_a else a,
        "b": device.tensor(given_b) if resident else given_b,
        "bias": bias,
        "attrs": {"transA": trans_a, "transB": trans_b, "alpha": alpha, "beta": beta},
    }
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device=device)
    y = np.asarray(gemm(**call, variant=data.draw(st.sampled_from(gemm.explain(**call)["eligible"])))["y"])
    assert y.dtype == dtype
    assert_product(y, a, b, 0 if bias is None else bias, alpha, beta)


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
@settings(max_examples=250)
@given(st.data())
def test_any_call_on_the_cpu(isa, data):
    sizes = st.integers(0, 40) | st.sampled_from([64, 129, 513, 600])
    check_drawn_call(kernelry.Device("cpu", isa=isa, threads=3), data, sizes)


@settings(max_examples=40)
@given(st.data())
def test_any_call_on_webgpu(data):
    check_drawn_call(kernelry.Device.shared("webgpu"), data, st.sampled_from([0, 1, 2, 3, 4, 8, 31, 36, 132, 301]))


@pytest.mark.parametrize("shape", [(1, 2100, 4500), (5, 4200, 300), (1100, 1030, 150), (40, 1100, 1300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["dense", "transposed"])
def test_bits_do_not_depend_on_the_threads(shape, dtype, layout):
    m, k, n = shape
    a, b, bias = random_array(1, (m, k), dtype), random_array(2, (k, n), dtype, layout), random_array(3, (n,), dtype)
    for constant in (False, True):
        results = []
        for threads in (1, 2, 7, 16):
            cpu = kernelry.Device("cpu", threads=threads)
            gemm = kernelry.get_kernel("ai.onnx.Gemm", device=cpu)
            results.append(np.asarray(gemm(a=a, b=cpu.tensor(b) if constant else b, bias=bias)["y"]))
        assert_product(results[0], a, b, bias)
        assert all(result.tobytes() == results[0].tobytes() for result in results)


def test_one_weight_tensor_serves_both_transposes(device):
    a, b = random_array(1, (20, 24)), random_array(2, (24, 24))
    gemm, weights = kernelry.get_kernel("ai.onnx.Gemm", device=device), device.tensor(b)
    assert_product(gemm(a=a, b=weights)["y"].numpy(), a, b)
    assert_product(gemm(a=a, b=weights, attrs={"transB": 1})["y"].numpy(), a, b.T)


def test_the_packed_layout_takes_strided_vectors(device):
    a, b = random_array(1, (15,), layout="reversed"), random_array(2, (20,), layout="sliced")
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device=device)
    y = gemm(a=a, b=b, M=np.int64(3), inFeatures=5, outFeatures=4)["y"]
    assert_product(y, a.reshape(3, 5), b.reshape(4, 5).T)


def all_tiles():
    return json.loads((ROOT / "kernels/gemm/gpu_product.json").read_text())["tunables"]["tiles"]


@pytest.mark.parametrize("tile", all_tiles(), ids=lambda tile: "{m}x{n}x{k}-{aligned}".format(**tile))
def test_every_tile_that_a_large_gpu_may_choose(tile):
    gpu = kernelry.Device.shared("webgpu")
    if tile["k"] * (tile["m"] + tile["n"] + 8) * 4 > gpu.info["limits"]["maxComputeWorkgroupStorageSize"]:
        tile = {**tile, "k": tile["k"] // 2}  # all that this adapter can show of it
    m, k, n = (140, 76, 136) if tile["aligned"] else (139, 75, 133)
    a, b = random_array(1, (m, k)), random_array(2, (k, n))
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device=gpu)
    assert_product(gemm(a=a, b=b, tunables={"tiles": [tile]})["y"], a, b)


def test_the_variant_follows_the_shape(browser):
    def variant(device, m, k, n, **attrs):
        gemm = kernelry.get_kernel("ai.onnx.Gemm", device=device)
        b = np.empty((n, k) if attrs else (k, n), np.float32)
        return gemm.explain(a=np.empty((m, k), np.float32), b=b, attrs=attrs)["variant"]

    assert variant("cpu", 1, 512, 512) == "stream"
    assert variant("cpu", 64, 512, 512) == "packed"
    assert variant("webgpu", 8, 512, 512) == "matvec_n"
    assert variant("webgpu", 8, 512, 512, transB=1) == "matvec_k"
    assert variant("webgpu", 64, 16384, 64) == "split_k"
    assert variant("webgpu", 2048, 512, 2048) == "tiled"
    assert variant("webgpu", 2047, 511, 2047) == "tiled_unaligned"
    assert variant(browser, 2048, 512, 2048) == "portable"


@pytest.mark.parametrize("shape", [(2, 4100, 8200), (8200, 4, 4100)])
def test_past_the_default_binding(browser, shape):
    m, k, n = shape
    a, b = random_array(1, (m, k)), random_array(2, (k, n))
    assert_product(kernelry.get_kernel("ai.onnx.Gemm", device=browser)(a=a, b=b)["y"], a, b)
