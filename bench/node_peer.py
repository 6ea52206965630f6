"""Contestants that live in Node: kernelry's npm package, and ONNX Runtime's. js/bench/worker.ts is the other side."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Literal

import numpy as np

from problems import Array
from timing import Contestant

PACKAGE = Path(__file__).parents[1] / "js"
Engine = Literal["dawn", "dawn-checked", "wasm", "onnxruntime-node", "onnxruntime-web"]


class Worker:
    """A Node process, which holds one task at a time."""

    def __init__(self, name: str, engine: Engine) -> None:
        self.name = name
        # Dawn and ONNX Runtime print, so answers have a pipe of their own.
        ours, theirs = os.pipe()
        command = ["node", str(PACKAGE / "bench/dist/worker.js"), str(theirs), engine]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, pass_fds=[theirs])
        os.close(theirs)
        self._answers = os.fdopen(ours)
        self._calls = 0

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._answers.close()

    def start(self, inputs: dict[str, Array], dtype: str, **task: Any) -> tuple[Contestant, Array]:
        """Also gives the flat result of one call."""
        with tempfile.TemporaryDirectory() as folder:
            stored = {}
            for key, array in inputs.items():
                array.tofile(Path(folder, key))
                stored[key] = {"file": str(Path(folder, key)), "dtype": array.dtype.name, "shape": array.shape}
            result = Path(folder, "the result")
            self._ask({"copies": 1, "recorded": True, **task, "inputs": stored, "result": str(result)})
            return Contestant(self.name, self._count, self._run), np.fromfile(result, dtype)

    def generate(self, model: Path, prompt: list[int], steps: int) -> tuple[float, ...]:
        """The seconds of the prompt and of one step, and the first token."""
        return tuple(self._ask({"model": str(model), "prompt": prompt, "steps": steps}))

    def _count(self) -> None:
        self._calls += 1

    def _run(self) -> None:
        self._ask(self._calls)
        self._calls = 0

    def _ask(self, request: object) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (answer := self._answers.readline()):
            raise SystemExit(f"{self.name} has failed in Node")
        return json.loads(answer)
