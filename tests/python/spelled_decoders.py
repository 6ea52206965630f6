"""Small decoders whose attention and cache are spelled out, with the inputs that Optimum's exports have."""

import functools
import os
import warnings

import torch
import transformers

from zoo import CACHE

_LLAMA = {"hidden_size": 48, "intermediate_size": 72, "num_attention_heads": 4, "num_key_value_heads": 2}
# Mistral's window is shorter than the tests' texts.
_SETTINGS = {"gpt2": {"n_embd": 48, "n_head": 4}, "llama": _LLAMA, "mistral": _LLAMA | {"sliding_window": 5}}
_PARTS = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]


@functools.cache
def torch_model(kind, attention="eager"):
    torch.manual_seed(0)
    common = {"vocab_size": 256, "num_hidden_layers": 2, "initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, **common, **_SETTINGS[kind])
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


class _WithCache(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def exported(kind, attention):
    """The model's file, which is exported at the first call. `attention` is "eager" or "sdpa"."""
    path = CACHE / f"spelled-{kind}-{attention}.onnx"
    if path.exists():
        return path
    heads = _SETTINGS[kind].get("num_key_value_heads", 4)
    sample = {
        "input_ids": torch.ones(2, 5, dtype=torch.int64),
        "attention_mask": torch.ones(2, 8, dtype=torch.int64),
        "position_ids": torch.arange(3, 8).expand(2, 5),
    }
    axes = {name: {0: "batch", 1: "total" if name == "attention_mask" else "length"} for name in sample}
    for part in _PARTS:
        sample[f"past_key_values.{part}"] = torch.randn(2, heads, 3, 12)
        axes[f"past_key_values.{part}"] = {0: "batch", 2: "past"}
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _WithCache(torch_model(kind, attention)).eval(),
            tuple(sample.values()),
            partial,
            input_names=list(sample),
            output_names=["logits", *(f"present.{part}" for part in _PARTS)],
            dynamic_axes=axes,
            opset_version=18,
            dynamo=False,
        )
    return partial.rename(path)
