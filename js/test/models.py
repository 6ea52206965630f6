"""Writes the models of session.test.js into a folder, and prints MiniLM's feeds and ONNX Runtime's answers."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

sys.path.append(str(Path(__file__).parents[2] / "tests/python"))
from graphs import Graph

folder, minilm = Path(sys.argv[1]), sys.argv[2]

g = Graph()
rows = g.Gather(np.arange(4096, dtype=np.float32).reshape(2048, 2), g.input(value=np.array([0]), declared=["n"]))
lookup = g.model(rows, g.Neg(rows))
onnx.save(lookup, folder / "lookup.onnx")
onnx.save(lookup, folder / "external.onnx", save_as_external_data=True, location="weights.bin")

# A shape that depends on what the device computes.
g = Graph()
sizes = g.Cast(g.Sqrt(g.input(2)), to=onnx.TensorProto.INT64)
onnx.save(g.model(g.Relu(g.Expand(g.input(1), sizes))), folder / "stages.onnx")

g = Graph(np.float64)
x = g.input(3)
onnx.save(g.model(g.Cast(g.Mul(g.Sigmoid(g.Mul(x, 1.702)), x), to=onnx.TensorProto.FLOAT)), folder / "float64.onnx")

g = Graph()
onnx.save(g.model(g.Det(g.Hardmax(g.input(2, 2)))), folder / "unsupported.onnx")

session = onnxruntime.InferenceSession(minilm)
runs = []
for lengths in ([5], [19, 7, 12]):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    flat = {name: array.ravel().tolist() for name, array in feeds.items()}
    runs.append({"shape": mask.shape, "feeds": flat, "expected": session.run(None, feeds)[0].ravel().tolist()})
print(json.dumps(runs))
