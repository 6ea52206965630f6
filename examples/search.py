"""Embeds a few sentences with MiniLM and ranks them against a query, on both back ends, beside ONNX Runtime."""

import argparse
import sys
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import kernelry
from measuring import gpu_and_name, milliseconds

MODEL = "Xenova/all-MiniLM-L6-v2"
NO_MODEL = 3  # the exit code
SENTENCES = [
    "The cat dozes in the sun on the windowsill.",
    "Interest rates rose again this quarter.",
    "Knead the dough, then let it rise for an hour.",
    "A graphics card multiplies matrices very quickly.",
    "The night train to Vienna leaves at nine.",
]


def fetch() -> tuple[str, Tokenizer]:
    """The model's path, and its tokenizer."""
    try:
        model, vocabulary = (hf_hub_download(MODEL, name) for name in ("onnx/model.onnx", "tokenizer.json"))
    except Exception as error:  # the Hub's client has many ways to say that there is no network
        print(f"Cannot fetch {MODEL} ({type(error).__name__}).")
        sys.exit(NO_MODEL)
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.enable_padding()
    return model, tokenizer


def embed(session: Any, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    """For each text the mean of its tokens' vectors, with length 1."""
    encodings = tokenizer.encode_batch(texts)
    ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])
    (tokens,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
    sums = (tokens * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="How do I bake bread?")
    query = parser.parse_args().query
    model, tokenizer = fetch()
    texts = [query, *SENTENCES]

    cpu = kernelry.Device("cpu")
    vectors = embed(kernelry.InferenceSession(model, cpu), tokenizer, texts)
    print(f"{query}\n")
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], SENTENCES, strict=True), reverse=True):
        print(f"{score:7.3f}  {sentence}")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu.info["threads"]
    peer = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    sessions = {"ONNX Runtime, CPU": peer, "kernelry, CPU": kernelry.InferenceSession(model, cpu)}
    if found := gpu_and_name():
        sessions[f"kernelry, WebGPU, {found[1]}"] = kernelry.InferenceSession(model, found[0])
    expected = embed(peer, tokenizer, texts)
    print(f"\n{'':50}{'difference':>12}{'time':>13}")
    for name, session in sessions.items():
        run = partial(embed, session, tokenizer, texts)
        print(f"{name:50}{np.abs(run() - expected).max():12.1e}{milliseconds(run):10.2f} ms")


if __name__ == "__main__":
    main()
