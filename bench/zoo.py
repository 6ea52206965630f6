"""The models that the tests and the benchmark run, exported from PyTorch, and inputs for them."""

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Weights = Literal["real", "seeded", "tiny"]  # from the Hub; random at full size; random in a small architecture
Feeds = dict[str, NDArray[Any]]

CACHE = Path(os.environ.get("KERNELRY_MODELS", Path(__file__).parents[1] / "build/models"))
# "eager" is TorchScript's with attention spelled out, without the IsNaN that ONNX Runtime's WebGPU provider lacks.
EXPORTERS = ("eager", "torchscript", "dynamo")


@dataclass(frozen=True)
class Architecture:
    repository: str
    kind: str  # its name in transformers
    head: str  # the class that is exported
    full: dict[str, Any] = field(default_factory=dict)  # where it differs from the default configuration
    tiny: dict[str, Any] = field(default_factory=dict)


_TINY_BERT = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 72}
ARCHITECTURES = {
    "minilm": Architecture(
        "sentence-transformers/all-MiniLM-L6-v2",
        "bert",
        "BertModel",
        {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
        {**_TINY_BERT, "vocab_size": 1000},
    ),
    "distilbert": Architecture(
        "distilbert/distilbert-base-uncased",
        "distilbert",
        "DistilBertModel",
        tiny={"dim": 48, "n_layers": 2, "n_heads": 4, "hidden_dim": 72, "vocab_size": 1000},
    ),
    "distilgpt2": Architecture(
        "distilbert/distilgpt2",
        "gpt2",
        "GPT2LMHeadModel",
        {"n_layer": 6},
        {"n_embd": 48, "n_layer": 2, "n_head": 4, "vocab_size": 1000, "bos_token_id": 0, "eos_token_id": 0},
    ),
    "vit": Architecture(
        "google/vit-base-patch16-224",
        "vit",
        "ViTForImageClassification",
        {"num_labels": 1000},
        {**_TINY_BERT, "image_size": 48},
    ),
    "resnet50": Architecture(
        "microsoft/resnet-50",
        "resnet",
        "ResNetForImageClassification",
        {"num_labels": 1000},
        {"embedding_size": 8, "hidden_sizes": [16, 32, 48, 64], "depths": [1, 2, 1, 1]},
    ),
    "whisper": Architecture(
        "openai/whisper-tiny",
        "whisper",
        "WhisperModel",
        tiny={
            "d_model": 48,
            "encoder_layers": 2,
            "decoder_layers": 1,
            "encoder_ffn_dim": 72,
            "max_source_positions": 90,
        },
    ),
}


def _settings(name: str, weights: Weights) -> dict[str, Any]:
    architecture = ARCHITECTURES[name]
    return architecture.full | (architecture.tiny if weights == "tiny" else {})


def feeds(name: str, weights: Weights, batch: int, length: int = 0, past: int = 0, dtype: str = "float32") -> Feeds:
    """`length` counts tokens, or for ResNet an image's side. All but the first text of a batch are padded."""
    random = np.random.default_rng([batch, length, past])
    settings = _settings(name, weights)

    def normal(*shape: int) -> NDArray[Any]:
        return random.standard_normal(shape, np.float32).astype(dtype)

    if name in ("vit", "resnet50"):
        side = length or settings.get("image_size", 224)
        return {"pixel_values": normal(batch, 3, side, side)}
    if name == "whisper":
        return {"input_features": normal(batch, 80, 2 * settings.get("max_source_positions", 1500))}
    ids = random.integers(0, 1000, (batch, length))
    if name == "distilgpt2":
        heads = settings.get("n_head", 12)
        shape = (batch, heads, past, settings.get("n_embd", 768) // heads)
        cache = {f"past_{i}": normal(*shape) for i in range(2 * settings["n_layer"])}
        return {"input_ids": ids, "attention_mask": np.ones((batch, past + length), np.int64), **cache}
    used = np.append(length, random.integers((length + 1) // 2, length + 1, batch - 1))
    text = {"input_ids": ids, "attention_mask": (np.arange(length) < used[:, None]).astype(np.int64)}
    return text | ({"token_type_ids": np.zeros_like(ids)} if name == "minilm" else {})


def torch_module(name: str, weights: Weights) -> Any:
    """A module that takes the values of feeds(), in order, and returns a tuple of tensors."""
    import torch
    import transformers

    architecture = ARCHITECTURES[name]
    head = getattr(transformers, architecture.head)
    torch.manual_seed(0)
    if weights == "real":
        model = head.from_pretrained(architecture.repository)
    else:
        model = head(transformers.AutoConfig.for_model(architecture.kind, **_settings(name, weights)))
        with torch.no_grad():  # or the exporters would drop the biases of 0 and the scales of 1
            for tensor in model.state_dict().values():
                if tensor.dim() == 1 and tensor.is_floating_point():
                    tensor += 0.05 * torch.randn_like(tensor)

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model.encoder if name == "whisper" else model

        def forward(self, *inputs: Any) -> tuple[Any, ...]:
            if name != "distilgpt2":
                keys = feeds(name, "tiny", 1, 1)
                return (self.model(**dict(zip(keys, inputs, strict=True)))[0],)
            cache = transformers.DynamicCache()
            for layer, (key, value) in enumerate(zip(inputs[2::2], inputs[3::2], strict=True)):
                cache.update(key, value, layer)
            logits = self.model(inputs[0], attention_mask=inputs[1], past_key_values=cache, use_cache=True).logits
            return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    return Wrapper().eval()


def _dynamic_axes(name: str, key: str) -> dict[int, str]:
    if key.startswith("past"):
        return {0: "batch", 2: "past"}
    if key in ("pixel_values", "input_features"):
        return {0: "batch"} | ({2: "height", 3: "width"} if name == "resnet50" else {})
    return {0: "batch", 1: "total" if name == "distilgpt2" and key == "attention_mask" else "length"}


def exported(name: str, weights: Weights, exporter: str, dtype: str = "float32") -> Path:
    """The model's file, which is exported at the first call."""
    folder = CACHE / f"{name}-{weights}-{exporter}-{dtype}"
    if folder.exists():
        return folder / "model.onnx"
    import torch

    module = torch_module(name, weights).to(getattr(torch, dtype))
    if exporter == "eager" and name != "resnet50":
        module.model.set_attn_implementation("eager")
    sample = feeds(name, weights, 2, {"vit": 0, "resnet50": 96}.get(name, 5), 3, dtype)
    axes = {key: _dynamic_axes(name, key) for key in sample}
    outputs = ["output", *(key.replace("past", "present") for key in sample if key.startswith("past"))]
    # Before opset 17 a layer norm is spelled out, and for float16 in float64.
    options: dict[str, Any] = {
        "dynamo": False,
        "dynamic_axes": axes,
        "opset_version": 17 if exporter == "eager" or dtype == "float16" else 14,
    }
    if exporter == "dynamo":
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
        options = {"dynamo": True, "dynamic_shapes": (shapes,), "verbose": False}
    partial = folder.with_name(f"{folder.name}.{os.getpid()}")
    partial.mkdir(parents=True)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        arguments = tuple(torch.from_numpy(array) for array in sample.values())
        torch.onnx.export(
            module, arguments, partial / "model.onnx", input_names=list(sample), output_names=outputs, **options
        )
    partial.rename(folder)
    return folder / "model.onnx"


def published_minilm(dtype: str = "float32") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/model{'_fp16' if dtype == 'float16' else ''}.onnx"))
