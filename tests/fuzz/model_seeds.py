"""Writes small models into a folder: for each operator some of ONNX's node tests, with their inputs as constants."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

sys.path.append(str(Path(__file__).parents[1] / "python"))
from conformance import all_cases

MOST_BYTES = 4096
MOST_OF_A_KIND = 4


def with_constants(case):
    """All but the first, so that mutations reach the numbers that decide shapes."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for declared, array in list(zip(model.graph.input, case.data_sets[0][0], strict=True))[1:]:
        if isinstance(array, (np.ndarray, np.generic)) and array.dtype.kind in "biuf":
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), declared.name))
            model.graph.input.remove(declared)
    return model


def main(folder):
    kinds = Counter()
    for case in all_cases():
        data = with_constants(case).SerializeToString()
        kind = frozenset(node.op_type for node in case.model.graph.node)
        if len(data) <= MOST_BYTES and kinds[kind] < MOST_OF_A_KIND:
            kinds[kind] += 1
            (folder / case.name).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
