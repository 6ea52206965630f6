"""How loading and the first run grow with a model's nodes, and memory with cycles of loading, running and dropping."""

import gc
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import kernelry
from load_suite import in_new_process
from memory_suite import status_mib
from node_peer import PACKAGE

SIZES = (2_000, 20_000)
CYCLES = (100, 1_100)

Nodes = Iterator[onnx.NodeProto]


def _constant(name: str, shape: tuple[int, ...], value: float) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.full(shape, value, np.float32)))


def _layers(count: int) -> Nodes:
    last = "x"
    for i in range(count // 5):
        yield _constant(f"w{i}", (8, 8), i / count)
        yield helper.make_node("MatMul", [last, f"w{i}"], [f"a{i}"])
        yield helper.make_node("Tanh", [f"a{i}"], [f"b{i}"])
        yield helper.make_node("Add", [last, f"b{i}"], [f"c{i}"])
        yield helper.make_node("Softmax", [f"c{i}"], [last := f"d{i}"])


def _fan(count: int, op: str, shape: tuple[int, ...]) -> Nodes:
    """All read one value, and are summed at the end, so that all live at once."""
    for i in range(count // 3):
        yield _constant(f"w{i}", shape, i)
        yield helper.make_node(op, ["x", f"w{i}"], [f"a{i}"])
    for i in range(count // 3):
        yield helper.make_node("Max", [f"a{i}", f"s{i - 1}" if i else "x"], [f"s{i}"])


def _one_sum(count: int) -> Nodes:
    for i in range(count):
        yield (
            helper.make_node("LeakyRelu", ["x"], [f"a{i}"], alpha=float(i % 2))
            if i < 2
            else helper.make_node("Sin", [f"a{i - 2}"], [f"a{i}"])
        )
    yield helper.make_node("Sum", [f"a{i}" for i in range(count)], ["y"])


def _stages(count: int) -> Nodes:
    """Each shape depends on data."""
    last = "x"
    for i in range(count // 4):
        yield helper.make_node("Equal", [last, last], [f"a{i}"])
        yield helper.make_node("Compress", [last, "rows"], [f"b{i}"], axis=0)
        yield helper.make_node("Where", [f"a{i}", f"b{i}", "x"], [f"c{i}"])
        yield helper.make_node("Neg", [f"c{i}"], [last := f"d{i}"])


GRAPHS: dict[str, Callable[[int], Nodes]] = {
    "Layers": _layers,
    "Sums of one value": lambda count: _fan(count, "Add", (8,)),
    "Products of one value": lambda count: _fan(count, "MatMul", (8, 8)),
    "One node that reads all": _one_sum,
    "Shapes that depend on data": _stages,
}


def _model(nodes: list[onnx.NodeProto]) -> bytes:
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 8])
    rows = numpy_helper.from_array(np.ones(2, bool), "rows")
    graph = helper.make_graph(nodes, "growth", [x], [onnx.ValueInfoProto(name=nodes[-1].output[0])], [rows])
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString())


def _load_and_run(model: bytes, kind: str) -> tuple[float, float]:
    start = time.perf_counter()
    session = kernelry.InferenceSession(model, kind)
    loaded = time.perf_counter()
    session.run(None, {"x": np.ones((2, 8), np.float32)})
    return loaded - start, time.perf_counter() - loaded


def growth(kind: str) -> str:
    lines = [f"### Loading and the first run on {kind}, ms at {SIZES[0]:,} and {SIZES[1]:,} nodes", ""]
    lines += ["| Graph | Loading | Ratio | First run | Ratio |", "| --- |" + " ---: |" * 4]
    for name, nodes in GRAPHS.items():
        models = [_model(list(nodes(size))) for size in SIZES]
        # The best of three, so that none compiles a shader.
        times = [np.min([_load_and_run(model, kind) for _ in range(3)], axis=0) * 1e3 for model in models]
        cells = [f"{small:.0f}, {large:.0f} | {large / small:.1f}" for small, large in zip(*times, strict=True)]
        lines.append(f"| {name} | {' | '.join(cells)} |")
        print(lines[-1], flush=True)
    return "\n".join(lines) + "\n"


def _cycles_in_python(path: Path, kind: str) -> list[float]:
    used = []
    for cycle in range(1, CYCLES[-1] + 1):
        kernelry.InferenceSession(path, kind).run(None, {"x": np.ones((2, 8), np.float32)})
        if cycle in CYCLES:
            gc.collect()
            used.append(status_mib("VmRSS"))
    return used


def cycles(kind: str) -> str:
    programs = {"C++": [str(Path(kernelry.__file__).parent / "bin/cycles")]}
    if (PACKAGE / "bench/dist").exists():
        programs["JavaScript"] = ["node", "--expose-gc", str(PACKAGE / "bench/dist/cycles.js")]
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(_model(list(_layers(20))))
        used = {"Python": in_new_process(_cycles_in_python, Path(file.name), kind)[0]}
        for front, program in programs.items():
            printed = subprocess.check_output([*program, file.name, kind, *map(str, CYCLES)], text=True)
            used[front] = [float(word) for word in printed.split()]
    lines = [f"### Memory on {kind} over cycles of loading, running and dropping a session, MiB", ""]
    lines += [f"| Front | After {CYCLES[0]:,} | After {CYCLES[1]:,} |", "| --- | ---: | ---: |"]
    return (
        "\n".join(lines + [f"| {front} | {early:.1f} | {late:.1f} |" for front, (early, late) in used.items()]) + "\n"
    )
