"""ONNX Runtime as a decoder of the models in llamas.py, with one buffer for each layer's past and present."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import ort_peer
from problems import Array


class Decoder:
    """As kernelry.Decoder. With `captured`, all steps of one token replay a graph over inputs of fixed shapes."""

    def __init__(self, session: ort.InferenceSession, folder: Path, capacity: int, memory: Any, captured: bool) -> None:
        self._session, self._capacity, self._memory, self._captured = session, capacity, memory, captured
        self.length = 0
        config = json.loads((folder / "genai_config.json").read_text())["model"]
        shape = [1, config["decoder"]["num_key_value_heads"], capacity, config["decoder"]["head_size"]]
        self._step, self._prompt = session.io_binding(), session.io_binding()
        for past in (one for one in session.get_inputs() if one.name.startswith("past")):
            dtype = np.float16 if past.type == "tensor(float16)" else np.float32
            cache = self._on_device(np.zeros(shape, dtype))
            for binding in (self._step, self._prompt):
                binding.bind_ortvalue_input(past.name, cache)
                binding.bind_ortvalue_output(past.name.replace("past_key_values", "present"), cache)
        self._logits = np.zeros((1, 1, config["vocab_size"]), dtype)
        self._fixed = {name: self._on_device(array) for name, array in self._inputs([0], capacity).items()}
        self._fixed_logits = self._on_device(self._logits)
        self._step.bind_ortvalue_output("logits", self._fixed_logits)
        for name, value in self._fixed.items() if captured else ():
            self._step.bind_ortvalue_input(name, value)
        self._uncaptured = ort.RunOptions()
        self._uncaptured.add_run_config_entry("gpu_graph_id", "-1")

    def _on_device(self, array: Array) -> Any:
        value = ort.OrtValue.ortvalue_from_numpy(array)
        if self._memory is None:
            return value
        there = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, memory_info=self._memory)
        ort.copy_tensors([value], [there])
        return there

    def _inputs(self, tokens: Sequence[int], mask_length: int) -> dict[str, Array]:
        total = self.length + len(tokens)
        known = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": (np.arange(mask_length) < total).astype(np.int64)[None],
            "position_ids": np.arange(self.length, total)[None],
        }
        return {one.name: known[one.name] for one in self._session.get_inputs()[:3] if one.name in known}

    def feed(self, tokens: Sequence[int]) -> Array:
        one = len(tokens) == 1
        binding = self._step if one else self._prompt
        inputs = self._inputs(tokens, self._capacity if self._captured else self.length + len(tokens))
        self.length += len(tokens)
        if one and self._captured:
            ort.copy_tensors(list(map(ort.OrtValue.ortvalue_from_numpy, inputs.values())), list(self._fixed.values()))
        else:
            for name, array in inputs.items():
                binding.bind_cpu_input(name, array)
        if not one:
            binding.bind_output("logits", "cpu")
        self._session.run_with_iobinding(binding, None if one else self._uncaptured)
        if not one:
            return np.asarray(binding.get_outputs()[-1].numpy()[0, -1])
        if self._memory is not None:
            ort.copy_tensors([self._fixed_logits], [ort.OrtValue.ortvalue_from_numpy(self._logits)])
        return np.array(self._logits[0, 0])


def on_cpu(folder: Path, threads: int, capacity: int) -> Decoder:
    return Decoder(ort_peer.cpu_model(folder / "model.onnx", threads), folder, capacity, None, False)


def on_webgpu(folder: Path, capacity: int, captured: bool) -> Decoder:
    session = ort_peer.webgpu_model(folder / "model.onnx", capture=captured)
    return Decoder(session, folder, capacity, ort_peer.webgpu_memory(), captured)
