"""Runs ONNX's node tests. As a program it rewrites refused_cases.tsv, the list of those that do not pass."""

import functools
import multiprocessing
import re
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import kernelry

LIST = Path(__file__).with_name("refused_cases.tsv")

# The specification leaves the generator open, so these can only be checked for what any draw has.
DRAWN = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(collect_testcases(), key=lambda case: case.name)


@functools.cache
def listed(back_end):
    """The reasons by case. WebGPU refuses all that the CPU does."""
    rows = [line.split("\t") for line in LIST.read_text().splitlines()[1:]]
    return {name: reason for name, where, reason in rows if where in ("both", back_end)}


def _as_arrays(value):
    if value is None or isinstance(value, list):
        return value and [_as_arrays(item) for item in value]
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _compare(got, expected, case):
    if expected is None or isinstance(expected, list):
        assert type(got) is type(expected)
        for pair in zip(got or [], expected or [], strict=True):
            _compare(*pair, case)
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "OSU":
        assert got.tolist() == expected.tolist()
        return
    rtol = max(case.rtol, 2.0**-6) if got.dtype.name == "bfloat16" else case.rtol  # as in ONNX's own runner
    np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol, case.atol)


def _check(run, case):
    for inputs, outputs in case.data_sets:
        _compare(list(run(_as_arrays(list(inputs)))), _as_arrays(list(outputs)), case)


def _check_draw(run, case):
    ((inputs, outputs),) = case.data_sets
    got = list(run(inputs))
    assert [(each.dtype, each.shape) for each in got] == [(each.dtype, each.shape) for each in outputs]
    if "bernoulli" in case.name:
        assert np.isin(got[0], (0, 1)).all()
        return
    kept = got[1] if len(got) > 1 else got[0] != 0
    assert 0 < kept.sum() < kept.size
    np.testing.assert_allclose(got[0], kept * inputs[0] / (1 - inputs[1]), case.rtol, case.atol)


def refusal(case, device):
    """The reason, or nothing if the case passes. A wrong answer raises."""
    try:
        run = kernelry.backend.prepare(case.model, device, fallback=False).run
        if DRAWN.fullmatch(case.name):
            _check_draw(run, case)
            return "it expects one particular draw of NumPy's generator"
        _check(run, case)
    except kernelry.Error as error:
        return re.sub(r"^the model: |(the node )?'[^']*'(?=:| \():? ", "", " ".join(str(error).split()))
    return None


def _try_with_onnxruntime(next_case, passed):
    onnxruntime.set_default_logger_severity(4)
    for case in all_cases()[next_case.value :]:
        next_case.value += 1
        try:
            session = onnxruntime.InferenceSession(case.model.SerializeToString(), providers=["CPUExecutionProvider"])
            names = [each.name for each in session.get_inputs()]
            _check(lambda feeds, s=session, names=names: s.run(None, dict(zip(names, feeds, strict=True))), case)
            passed.value += 1
        except Exception:  # its errors share no base class
            continue


def passed_by_onnxruntime():
    """In a child process, since some cases end it."""
    context = multiprocessing.get_context("fork")
    next_case, passed = context.Value("i"), context.Value("i")
    while next_case.value < len(all_cases()):
        child = context.Process(target=_try_with_onnxruntime, args=(next_case, passed))
        child.start()
        child.join()
    return passed.value


def main():
    cpu, browser = kernelry.Device("cpu"), kernelry.Device("webgpu", limits="default")
    lines = ["case\tback end\treason"]
    for case in all_cases():
        try:
            if reason := refusal(case, cpu):
                lines.append(f"{case.name}\tboth\t{reason}")
            elif reason := refusal(case, browser):
                lines.append(f"{case.name}\twebgpu\t{reason}")
        except AssertionError as error:
            print(f"{case.name} is wrong: {' '.join(str(error).split())[:300]}", flush=True)
    LIST.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
