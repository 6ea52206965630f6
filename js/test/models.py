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
onnx.save(g.model(g.Neg(g.Scale(g.input(4), domain="com.example"))), folder / "custom.onnx")

g = Graph()
onnx.save(g.model(g.Mystery(g.Riddle(g.input(2, 2)))), folder / "unsupported.onnx")

CONTROL = """<ir_version: 9, opset_import: ["" : 18]>
g (seq(float[n]) given, optional(float[n]) maybe, float[n] x) => (seq(float[n]) halves, optional(float[n]) same) {
  go = Constant <value = bool {1}> ()
  same = Identity(maybe)
  last, halves = Loop ("", go, x, given) <body = b (i, c, v, s) => (again, half, longer) {
    two = Constant <value_float = 2.0> ()
    half = Div(v, two)
    top = ReduceMax <keepdims = 0> (half)
    again = Greater(top, two)
    longer = SequenceInsert(s, half)
  }>
}"""
onnx.save(onnx.parser.parse_model(CONTROL), folder / "control.onnx")

SLOW = """<ir_version: 9, opset_import: ["" : 18]>
g (int64 n, float[1] x) => (y) {
  y = Loop (n, "", x) <body = b (i, c, v) => (d, w) {
    d = Identity(c)
    w = Loop (n, "", v) <body = inner (j, e, u) => (f, t) { f = Identity(e)  t = Add(u, x) }>
  }>
}"""
onnx.save(onnx.parser.parse_model(SLOW), folder / "slow.onnx")

g = Graph()
onnx.save(g.model(g.Neg(g.NonZero(g.input(4)))), folder / "counted.onnx")

session = onnxruntime.InferenceSession(minilm)
runs = []
for lengths in ([5], [19, 7, 12]):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    flat = {name: array.ravel().tolist() for name, array in feeds.items()}
    runs.append({"shape": mask.shape, "feeds": flat, "expected": session.run(None, feeds)[0].ravel().tolist()})
print(json.dumps(runs))
