"""kernelry.backend, and through it all of ONNX's node tests. `python conformance.py` rewrites their list."""

import numpy as np
from onnx import helper

import kernelry
from conformance import all_cases, listed, passed_by_onnxruntime, refusal


def faults_of(cases, device):
    reasons, faults = listed(device.kind), []
    for case in cases:
        try:
            if (reason := refusal(case, device)) != reasons.get(case.name):
                faults.append(f"{case.name}: {reason or 'it passes'}, but the list has {reasons.get(case.name)}")
        except AssertionError as error:
            faults.append(f"{case.name} is wrong: {' '.join(str(error).split())[:300]}")
    return "\n".join(faults)


def test_onnxs_node_tests_on_the_cpu():
    assert not faults_of(all_cases(), kernelry.Device.shared("cpu"))
    passed, peer = len(all_cases()) - len(listed("cpu")), passed_by_onnxruntime()
    print(f"Of {len(all_cases())} cases kernelry passes {passed}, and ONNX Runtime {peer}.")
    assert passed >= 0.9 * len(all_cases())
    assert passed > peer > 0.5 * len(all_cases())


def test_onnxs_node_tests_on_webgpu(browser, request):
    # Each new shader takes a software GPU a while. So by default it gets the listed cases, and a sample of the others.
    step = 1 if request.config.getoption("--full") else 7
    refused = listed("webgpu").keys() - listed("cpu").keys()
    chosen = [case for i, case in enumerate(all_cases()) if case.name in refused or i % step == 0]
    assert not faults_of([case for case in chosen if case.name not in listed("cpu")], browser)


def test_the_list_has_only_cases_that_exist():
    assert listed("webgpu").keys() <= {case.name for case in all_cases()}


def test_run_node_and_devices():
    node = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert kernelry.backend.run_node(node, [np.float32([1, 2])], opset_version=11)["y"].tolist() == [[1, 2]]
    assert [kernelry.backend.supports_device(name) for name in ("CPU", "WEBGPU", "CUDA")] == [True, True, False]
