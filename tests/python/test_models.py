"""Whole models against ONNX Runtime: MiniLM as it is published, and the others as PyTorch exports them."""

import json
from collections import Counter

import numpy as np
import onnxruntime
import pytest

import kernelry
import zoo
from graphs import operators
from support import cli

EXPORTED = [name for name in zoo.ARCHITECTURES if name != "minilm"]
WEIGHTS = ["tiny", pytest.param("real", marks=pytest.mark.models)]
# The batch, the length or an image's side, and the length of the cache.
SIZES = {
    "vit": [(1,), (2,)],
    "whisper": [(1,), (2,)],
    "resnet50": [(1, 64), (2, 45)],
    "distilgpt2": [(1, 9), (2, 1, 9)],
}


def sizes_of(name):
    return SIZES.get(name, [(1, 9), (3, 14)])


def distance(got, expected):
    return max(np.abs(a - b.astype(np.float64)).max() / np.abs(b).max() for a, b in zip(got, expected, strict=True))


def assert_agrees(name, weights, path, device, **options):
    session = kernelry.InferenceSession(path, device, fallback=False, **options)
    peer = onnxruntime.InferenceSession(path)
    for size in sizes_of(name):
        feeds = zoo.feeds(name, weights, *size)
        got, expected = session.run(None, feeds), peer.run(None, feeds)
        assert [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in expected]
        assert distance(got, expected) <= 1e-4
    assert {node["device"] for node in session.nodes()} <= {"host", session.device.kind}
    return session, feeds


def test_minilm_as_published(device):
    session, feeds = assert_agrees("minilm", "real", zoo.published_minilm(), device)
    assert not feeds["attention_mask"].all()
    counts = Counter(operators(session.nodes()))
    assert (counts["Attention"], counts["LayerNormalization"] + counts["SkipLayerNormalization"]) == (6, 13)
    assert not counts.keys() & {"Erf", "Gelu", "Softmax", "Sqrt", "MatMul"}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", EXPORTED)
def test_exported(name, exporter, weights, device):
    session, feeds = assert_agrees(name, weights, zoo.exported(name, weights, exporter), device)
    assert not set(operators(session.nodes())) & {"Erf", "Tanh", "Gelu", "Relu", "Softmax", "Sqrt", "IsNaN"}
    if weights == "tiny":
        assert not set(operators(session.profile(feeds))) & {"Softmax", "Transpose", "Reshape", "Identity"}


@pytest.mark.parametrize("exporter", zoo.EXPORTERS)
@pytest.mark.parametrize("name", EXPORTED)
def test_without_rewrites(name, exporter):
    assert_agrees(name, "tiny", zoo.exported(name, "tiny", exporter), "cpu", optimize=False)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("name", ["minilm", pytest.param("vit", marks=pytest.mark.full)])
def test_float16_is_as_near_to_float32_as_in_onnx_runtime(name, weights, device):
    full, half = (zoo.exported(name, weights, "eager", dtype) for dtype in ("float32", "float16"))
    sessions = [kernelry.InferenceSession(half, device, fallback=False), onnxruntime.InferenceSession(half)]
    errors = np.zeros(2)
    for size in sizes_of(name):
        (expected,) = onnxruntime.InferenceSession(full).run(None, zoo.feeds(name, weights, *size))
        feeds = zoo.feeds(name, weights, *size, dtype="float16")
        errors += [np.square(session.run(None, feeds)[0] - expected).sum() for session in sessions]
    assert np.sqrt(errors[0] / errors[1]) <= 1.5


def test_decoding_with_the_cache_on_the_device_matches_the_whole_prompt(device):
    session = kernelry.InferenceSession(zoo.exported("distilgpt2", "tiny", "dynamo"), device, fallback=False)
    feeds = zoo.feeds("distilgpt2", "tiny", 1, 9)
    whole = session.run(None, feeds)[0]
    cache = {name: device.tensor(array) for name, array in feeds.items() if name.startswith("past")}
    for step in range(9):
        token = {"input_ids": feeds["input_ids"][:, [step]], "attention_mask": feeds["attention_mask"][:, : step + 1]}
        logits, *present = session.run(None, token | cache)
        cache = dict(zip(cache, present, strict=True))
        assert distance([logits.numpy()], [whole[:, [step]]]) <= 1e-4


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_a_new_length_compiles_no_shader(exporter):
    gpu = kernelry.Device.shared("webgpu")
    session = kernelry.InferenceSession(zoo.exported("distilbert", "tiny", exporter), gpu)
    for length in (16, 32):
        session.run(None, zoo.feeds("distilbert", "tiny", 2, length))
    warm = gpu.shaders_compiled
    for length in range(9, 32):
        session.run(None, zoo.feeds("distilbert", "tiny", 2, length))
    assert gpu.shaders_compiled == warm > 0


def test_the_command_runs_explains_and_times_a_model(tmp_path):
    path = zoo.exported("distilbert", "tiny", "torchscript")
    feeds = zoo.feeds("distilbert", "tiny", 2, 5)
    for name, array in feeds.items():
        np.save(tmp_path / name, array)
    inputs = [f"{name}={name}.npy" for name in feeds]
    assert cli("run", path, *inputs, "-o", "output=y.npy", "-d", "cpu", cwd=tmp_path).returncode == 0
    assert distance([np.load(tmp_path / "y.npy")], onnxruntime.InferenceSession(path).run(None, feeds)) <= 1e-4
    assert "kernelry.Attention" in cli("explain", path, "-d", "cpu").stdout
    assert "kernelry.Attention" not in cli("explain", path, "-d", "cpu", "--no-optimize").stdout
    assert "[2, 4, 5, 12]" in cli("explain", path, *inputs, "-d", "cpu", cwd=tmp_path).stdout
    timed = json.loads(cli("bench", path, "--dim", "length=7", "--seconds", "0.01", "-d", "cpu", "--json").stdout)
    assert timed["kernels"][-1]["outputs"][0] == [1, 7, 48]
    assert all(kernel["seconds"] > 0 for kernel in timed["kernels"])
    missing = cli("run", path, inputs[0], "-d", "cpu", cwd=tmp_path)
    assert (missing.returncode, missing.stderr) == (1, "kernelry: the input 'attention_mask' is missing\n")
