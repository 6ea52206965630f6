"""Packages in folders, loaded at run time."""

import json
import re

import numpy as np
import pytest

import kernelry
from support import cli

FORMULA = {
    "extends": "map/family.json",
    "domain": "com.example",
    "name": "Gate",
    "inputs": [{"role": "A", "dtype": "T"}, {"role": "B", "dtype": "T"}],
    "outputs": [{"role": "Y", "dtype": "T", "shape": "problem.outputShape"}],
    "attributes": {"scale": 2.0},
    "formula": "-A * sigmoid(B) / (attrs.scale + 1) + A",
}
OWN_SHADER = {
    "name": "Twice",
    "inputs": [{"role": "x", "dtype": "float32"}],
    "outputs": [{"role": "y", "dtype": "float32", "shape": "shapes.x"}],
    "variants": [
        {
            "id": "plain",
            "passes": [
                {
                    "shader": "twice.wgsl.jinja",
                    "uniforms": {"count": "numel(shapes.x)"},
                    "dispatch": {"threads": "numel(shapes.x)", "workgroupSize": 64},
                }
            ],
        }
    ],
}
SHADER = """{{ env.wgsl.resourceDeclarations }}
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < params.count) { y[id.x] = 2.0 * x[id.x]; }
}"""
CASES = {
    "cases": {"one": {"inputs": {"x": {"shape": [1], "data": [3]}}, "outputs": {"y": {"shape": [1], "data": [6]}}}}
}
X = np.float32([[1, 2, 3], [4, 5, 6]])


def write_package(folder, manifest, shader=SHADER):
    (folder / "manifest.json").write_text(manifest if isinstance(manifest, str) else json.dumps(manifest))
    (folder / "twice.wgsl.jinja").write_text(shader)
    (folder / "test.json").write_text(json.dumps(CASES))
    return folder


def test_a_formula_runs_on_both_back_ends(tmp_path, device):
    gate = kernelry.get_kernel(write_package(tmp_path, FORMULA), device=device)
    np.testing.assert_allclose(gate(a=X, b=X[0])["y"], X - X / (1 + np.exp(-X[0])) / 3, rtol=1e-5)


@pytest.mark.parametrize("x", [X, X.T, np.broadcast_to(X[0], (2, 3))], ids=["dense", "transposed", "broadcast"])
def test_a_shader_of_its_own_reads_any_input_as_dense(tmp_path, x):
    twice = kernelry.get_kernel(write_package(tmp_path, OWN_SHADER), device="webgpu")
    assert twice(x=x)["y"].tolist() == (2 * x).tolist()
    assert twice(x=twice.device.tensor(x))["y"].numpy().tolist() == (2 * x).tolist()


def test_a_variant_that_no_case_reaches_fails_the_tests(tmp_path):
    assert cli("test", write_package(tmp_path, OWN_SHADER), "-d", "webgpu").returncode == 0
    unreached = {**OWN_SHADER["variants"][0], "id": "large", "when": "numel(shapes.x) > 9"}
    write_package(tmp_path, {**OWN_SHADER, "variants": [*OWN_SHADER["variants"], unreached]})
    result = cli("test", tmp_path, "-d", "webgpu")
    assert result.returncode == 1
    assert "large: no case reaches this variant" in result.stdout


@pytest.mark.parametrize(
    ("manifest", "shader", "message"),
    [
        ('{"name": }', SHADER, "manifest.json: not valid JSON: parse error at line 1"),
        ("[]", SHADER, "expected an object"),
        ({**OWN_SHADER, "varients": []}, SHADER, "unknown field 'varients'; did you mean variants?"),
        ({**OWN_SHADER, "extends": "../other.json"}, SHADER, "leaves the package"),
        ({**OWN_SHADER, "extends": "manifest.json"}, SHADER, "'extends' chains more than"),
        ({**OWN_SHADER, "outputs": [{"role": "y", "dtype": "float32"}]}, SHADER, "the output y has no shape"),
        ({**OWN_SHADER, "derive": {"n": "shape.x"}}, SHADER, "in `shape.x`: shape.x is not defined"),
        ({**FORMULA, "inputs": FORMULA["inputs"][:1], "formula": "cot(A)"}, SHADER, "no function 'cot'"),
        (OWN_SHADER, "\n{% if %}", "twice.wgsl.jinja:2: expected a value"),
        (OWN_SHADER, SHADER.replace("2.0 *", "2.0 times"), "the shader twice.wgsl.jinja does not compile"),
    ],
)
def test_a_mistake_in_a_package_is_named_and_the_device_goes_on(tmp_path, manifest, shader, message):
    with pytest.raises(kernelry.Error, match=re.escape(message)):
        kernelry.get_kernel(write_package(tmp_path, manifest, shader), device="webgpu")(x=X)
    assert kernelry.get_kernel("ai.onnx.Relu", device="webgpu")(x=X)["y"].tolist() == X.tolist()
