"""Streams the answer of a small instruction model, in 4 bits."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import kernelry

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def model_path() -> str:
    """The published file, or where that cannot be had one from ONNX Runtime's model builder."""
    try:
        return hf_hub_download(MODEL, "onnx/model_q4.onnx")
    except OSError:
        print("The published ONNX file cannot be had, so the model is exported.", file=sys.stderr)
    code = "import llamas; print(llamas.exported('real', 'q4-level4') / 'model.onnx')"
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[1] / "bench", text=True
    ).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--tokens", type=int, default=200)
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    session = kernelry.InferenceSession(model_path(), options.device)
    times = []
    for piece in kernelry.generate(
        session,
        f"<|im_start|>user\n{options.question}<|im_end|>\n<|im_start|>assistant\n",
        tokenizer=tokenizer,
        max_new_tokens=options.tokens,
        temperature=options.temperature,
        top_p=0.9,
        stop_tokens=tokenizer.encode("<|im_end|>").ids,
    ):
        print(piece, end="", flush=True)
        times.append(time.perf_counter())
    if len(times) > 1:
        print(f"\n\n{(len(times) - 1) / (times[-1] - times[0]):.0f} tokens a second on {session.device.info['name']}")


if __name__ == "__main__":
    main()
