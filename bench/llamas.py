"""Llama models from ONNX Runtime's model builder, which also made the ONNX files that Hugging Face publishes."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from zoo import CACHE

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FIELDS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
# With seeded weights: the second is SmolLM2-135M's architecture, and the third Llama 3.2 1B's.
SIZES = {"tiny": (64, 96, 2, 4, 2, 256), "135M": (576, 1536, 30, 9, 3, 49152), "1B": (2048, 8192, 16, 32, 8, 128256)}
# The builder's precision, the provider that has it, and its options.
PRECISIONS = {
    "fp32": ("fp32", "cpu", []),
    "fp16": ("fp16", "webgpu", []),
    "q4": ("int4", "cpu", ["accuracy_level=0"]),
    "q4-level4": ("int4", "cpu", ["accuracy_level=4"]),
    "q4f16": ("int4", "webgpu", ["accuracy_level=0"]),
    "q4f16-level4": ("int4", "webgpu", ["accuracy_level=4"]),
}
CAPTURABLE = "enable_webgpu_graph=true"
# Logits for the last token alone. ONNX Runtime would else compute them for all of a prompt.
PRUNED = "prune_lm_head=true"


def _seeded(size: str) -> Path:
    folder = CACHE / f"llama-{size}"
    if folder.exists():
        return folder
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    settings = dict(zip(_FIELDS, SIZES[size], strict=True))
    config = transformers.LlamaConfig(
        **settings, initializer_range=SIZES[size][0] ** -0.5, max_position_embeddings=4096
    )
    partial = folder.with_name(f"{folder.name}.{os.getpid()}")
    transformers.LlamaForCausalLM(config).save_pretrained(partial)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(256)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(partial)
    partial.rename(folder)
    return folder


def exported(size: str, precision: str, *options: str) -> Path:
    """The folder with model.onnx and the tokenizer, which is made at the first call. `size` may also be "real"."""
    folder = CACHE / "-".join(["llama", size, precision, *options])
    if folder.exists():
        return folder
    if size == "real":
        from huggingface_hub import snapshot_download

        source = snapshot_download(REAL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    else:
        source = str(_seeded(size))
    # As a script, which spares it the package's own copy of ONNX Runtime.
    package = importlib.util.find_spec("onnxruntime_genai")
    if package is None or package.origin is None:
        raise SystemExit("This needs the package onnxruntime-genai.")
    kind, provider, own = PRECISIONS[precision]
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        builder = [sys.executable, str(Path(package.origin).parent / "models/builder.py")]
        places = ["-i", source, "-o", f"{scratch}/out", "-c", f"{scratch}/cache"]
        command = [*builder, *places, "-p", kind, "-e", provider, "--extra_options", "hf_token=false", *own, *options]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            raise SystemExit(f"The model builder failed:\n{result.stderr[-2000:]}")
        Path(scratch, "out").rename(folder)
    return folder
