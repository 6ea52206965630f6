"""Decoders that concatenate their cache are run with one that grows in place, and give what PyTorch gives."""

import numpy as np
import onnx
import pytest
import torch

import kernelry
from spelled_decoders import exported, torch_model

TOKENS = np.random.default_rng(0).integers(0, 256, 24).tolist()


def check_along_tokens(session, kind, capacity):
    """A prompt, steps, more of a prompt, and steps to the end."""
    with torch.no_grad():
        expected = torch_model(kind)(torch.tensor([TOKENS])).logits[0].numpy()
    decoder = kernelry.Decoder(session, capacity)
    for end in (7, 8, 9, 14, 16, *range(17, len(TOKENS) + 1)):
        logits = decoder.feed(TOKENS[decoder.length : end])
        np.testing.assert_allclose(logits, expected[end - 1], rtol=0, atol=1e-5 * np.abs(expected).max())
    return decoder


def with_scale_from_shape(model):
    """As Optimum's GPT-2 has it, whose head size is not known when it is exported."""
    make = onnx.helper.make_node
    factors = {name for node in model.graph.node if node.op_type == "MatMul" for name in node.input}
    products = [node for node in model.graph.node if node.op_type == "Mul" and node.output[0] in factors]
    assert len(products) == 4
    nodes = [
        make("Shape", ["past_key_values.0.key"], ["size"], start=3),
        make("Cast", ["size"], ["real size"], to=onnx.TensorProto.FLOAT),
        make("Sqrt", ["real size"], ["root"]),
        make("Reciprocal", ["root"], ["scale"]),
        make("Sqrt", ["scale"], ["half of the scale"]),
    ]
    for node in products:
        node.input[1] = "half of the scale"
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    return model


@pytest.mark.parametrize(
    ("kind", "attention", "capacity"),
    [
        ("mistral", "sdpa", 70),
        *(
            pytest.param(kind, attention, len(TOKENS), marks=pytest.mark.full)
            for kind in ("gpt2", "llama", "mistral")
            for attention in ("eager", "sdpa")
        ),
    ],
)
def test_logits_with_the_cache_in_place(device, kind, attention, capacity):
    session = kernelry.InferenceSession(exported(kind, attention), device, fallback=False)
    assert check_along_tokens(session, kind, capacity).in_place


def test_a_scale_that_is_computed_from_a_shape():
    model = with_scale_from_shape(onnx.load(exported("gpt2", "sdpa")))
    assert check_along_tokens(kernelry.InferenceSession(model.SerializeToString(), "cpu"), "gpt2", 30).in_place


def test_a_cache_that_something_else_reads_is_copied():
    model = onnx.load(exported("mistral", "sdpa"))
    model.graph.node.append(onnx.helper.make_node("ReduceSum", ["present.1.value"], ["sum"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("sum", onnx.TensorProto.FLOAT, None))
    session = kernelry.InferenceSession(model.SerializeToString(), "cpu")
    assert not check_along_tokens(session, "mistral", 30).in_place


def test_the_session_still_runs_as_written(device):
    session = kernelry.InferenceSession(exported("mistral", "sdpa"), device, fallback=False)
    logits = kernelry.Decoder(session, 70).feed(TOKENS[:7])
    feeds = {each.name: np.zeros((1, 2, 0, 12), np.float32) for each in session.get_inputs()[3:]}
    feeds |= {"input_ids": [TOKENS[:7]], "attention_mask": [[1] * 7], "position_ids": [range(7)]}
    all_logits, keys, *_ = session.run(None, {name: np.asarray(value) for name, value in feeds.items()})
    assert keys.shape == (1, 2, 7, 12)
    np.testing.assert_allclose(all_logits[0, -1], logits, rtol=0, atol=1e-5 * np.abs(logits).max())
