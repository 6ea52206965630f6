"""Text generation, on small models with seeded weights; with --models also on SmolLM2."""

import collections

import numpy as np
import onnx
import pytest
import tokenizers

import kernelry
import llamas
import ort_decoder
import zoo
from graphs import Graph

PROMPT = [5, 200, 17, 3, 99, 41, 8]


def session_of(folder, device):
    return kernelry.InferenceSession(folder / "model.onnx", device, fallback=False)


def logits_along(decoder, prompt, tokens):
    return np.float64([decoder.feed(prompt), *(decoder.feed([token]) for token in tokens)])


def distance(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def drawn(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count).tolist()


def check_logits(size, precision, device, prompt, tokens):
    """float32 holds the tolerance of its operators; the others stay as near to it as they do in ONNX Runtime."""
    capacity = len(prompt) + len(tokens)
    folders = {each: llamas.exported(size, each) for each in {"fp32", precision}}
    peers = {
        each: logits_along(ort_decoder.on_cpu(folder, 2, capacity), prompt, tokens) for each, folder in folders.items()
    }
    ours = logits_along(kernelry.Decoder(session_of(folders[precision], device), capacity), prompt, tokens)
    if precision in ("fp32", "q4"):
        np.testing.assert_allclose(ours, peers[precision], rtol=0, atol=1e-4 * np.abs(ours).max())
    if precision != "fp32":
        assert distance(ours, peers["fp32"]) <= 1.5 * distance(peers[precision], peers["fp32"])


@pytest.mark.parametrize(
    "precision", ["q4", *(pytest.param(p, marks=pytest.mark.full) for p in llamas.PRECISIONS if p != "q4")]
)
def test_logits_over_64_steps(device, precision):
    check_logits("tiny", precision, device, PROMPT, drawn(64))


@pytest.mark.models
@pytest.mark.parametrize("precision", ["fp32", "fp16", "q4"])
def test_logits_of_smollm2(device, precision):
    check_logits("real", precision, device, PROMPT, drawn(64))


@pytest.mark.models
@pytest.mark.parametrize("precision", ["fp32", "fp16", "q4"])
def test_logits_of_smollm2_along_its_own_text(device, precision):
    folder = llamas.exported("real", "fp32")
    prompt = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode("The tide rises because").ids
    tokens = list(kernelry.generate(session_of(folder, "cpu"), prompt, max_new_tokens=64, temperature=0.7, seed=0))
    check_logits("real", precision, device, prompt, tokens)


@pytest.mark.full
def test_a_long_prompt_goes_in_parts(device):
    check_logits("tiny", "q4", device, drawn(700, seed=1), drawn(2))


@pytest.mark.parametrize(
    "length", [7, pytest.param(513, marks=pytest.mark.full), pytest.param(700, marks=pytest.mark.full)]
)
def test_a_pruned_head_gives_the_same_logits(device, length):
    whole, pruned = (
        logits_along(
            kernelry.Decoder(session_of(llamas.exported("tiny", "q4", *options), device), length + 2),
            drawn(length),
            [1, 2],
        )
        for options in ([], [llamas.PRUNED])
    )
    np.testing.assert_allclose(pruned, whole, rtol=0, atol=1e-4 * np.abs(whole).max())


def test_gpt2_without_position_ids_copies_its_cache(device):
    path = zoo.exported("distilgpt2", "tiny", "eager")
    session = kernelry.InferenceSession(path, device, fallback=False)
    assert not kernelry.Decoder(session, 1).in_place
    tokens = list(kernelry.generate(session, PROMPT, max_new_tokens=5))
    import torch

    with torch.no_grad():
        logits = (
            zoo.torch_module("distilgpt2", "tiny").model(torch.tensor([PROMPT + tokens])).logits[0, len(PROMPT) - 1 :]
        )
    assert tokens == logits.argmax(-1).tolist()[:-1]
    np.testing.assert_allclose(logits_along(kernelry.Decoder(session, 12), PROMPT, tokens), logits, atol=1e-5)


def test_a_step_compiles_nothing_and_the_cache_is_bounded(device):
    decoder = kernelry.Decoder(session_of(llamas.exported("tiny", "q4"), device), 80)
    assert decoder.in_place
    first = decoder.feed(PROMPT)
    kept, compiled = first.copy(), device.shaders_compiled
    for token in range(80 - len(PROMPT)):
        decoder.feed([token])
    assert device.shaders_compiled == compiled
    np.testing.assert_array_equal(first, kept)
    with pytest.raises(kernelry.Error, match="the cache holds 80 tokens, too few for 80 and 1 more"):
        decoder.feed([1])


def test_a_wrong_token_leaves_the_decoder_usable(device):
    session = session_of(llamas.exported("tiny", "q4"), device)
    decoder = kernelry.Decoder(session, 9)
    with pytest.raises(kernelry.Error, match="256"):
        decoder.feed([1, 256, 2])
    assert decoder.length == 0
    np.testing.assert_array_equal(decoder.feed(PROMPT), kernelry.Decoder(session, 9).feed(PROMPT))


def chain(table):
    """A model whose logits are the row of `table` for the last token."""
    g = Graph()
    ids = g.input(value=np.int64([[0]]), declared=[1, "new"])
    past = g.input(1, 1, 0, 1, declared=[1, 1, "past", 1])
    new = g.Reshape(g.Cast(ids, to=onnx.TensorProto.FLOAT), np.int64([1, 1, -1, 1]))
    outputs = g.Gather(np.float32(table), ids), g.Concat(past, new, axis=2)
    names = dict(zip((ids, past, *outputs), ("input_ids", "past_0", "logits", "present_0"), strict=True))
    model = g.model(*outputs)
    for terminal in (*model.graph.input, *model.graph.output):
        terminal.name = names[terminal.name]
    for ports in (ports for node in model.graph.node for ports in (node.input, node.output)):
        ports[:] = [names.get(name, name) for name in ports]
    return kernelry.InferenceSession(model.SerializeToString(), "cpu")


WEIGHTS = np.array([0.05, 0.5, 0.15, 0.3])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0, 1, 0, 0]),
        ({"temperature": 1}, WEIGHTS),
        ({"temperature": 0.5}, WEIGHTS**2),
        ({"temperature": 1, "top_k": 3}, [0, 0.5, 0.15, 0.3]),
        ({"temperature": 1, "top_p": 0.6}, [0, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_k": 2, "top_p": 0.6}, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_by_their_weights(options, weights):
    counts = collections.Counter(
        kernelry.generate(chain([np.log(WEIGHTS)] * 4), [0], max_new_tokens=1000, seed=1, **options)
    )
    expected = 1000 * np.array(weights) / np.sum(weights)
    assert (abs([counts[token] for token in range(4)] - expected) <= 4 * np.sqrt(expected)).all()


def test_a_seed_repeats_the_text():
    session = chain(np.zeros((37, 37)))
    texts = [
        list(kernelry.generate(session, [0], max_new_tokens=30, temperature=1, seed=s)) for s in (1, 1, 2, None, None)
    ]
    assert texts[0] == texts[1]
    assert len({tuple(text) for text in texts}) == 4


def test_text_comes_in_whole_letters_until_a_stop_token():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    ids = tokenizer.encode("abé €!").ids
    table = np.zeros((256, 256))
    table[ids[:-1], ids[1:]] = 1
    assert list(kernelry.generate(chain(table), "a", tokenizer=tokenizer, stop_tokens=ids[-1:])) == list("bé €")


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("text", {}, "a text needs a tokenizer"),
        ([], {}, "no tokens"),
        ([-1], {}, "no token"),
        ([0], {"temperature": -1}, "temperature is -1"),
        ([0], {"top_p": 0}, "top-p is 0"),
        ([0], {"top_k": 0.5}, "integers"),
        ([0], {"max_new_tokens": 0}, "positive integer"),
        ([1], {}, "not finite"),
    ],
)
def test_wrong_requests(prompt, options, message):
    with pytest.raises(kernelry.Error, match=message):
        next(kernelry.generate(chain([[0, 1], [np.nan, 0]]), prompt, **options))


def test_a_model_that_is_no_decoder_is_refused():
    g = Graph()
    with pytest.raises(kernelry.Error, match="'x0' is none that text generation knows"):
        kernelry.generate(g.session(g.Neg(g.input(1))), [0])
