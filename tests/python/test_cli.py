import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file

import kernelry
from support import cli

A = np.arange(6, dtype=np.float32).reshape(2, 3)


def json_of(*arguments, **options):
    result = cli(*arguments, "--json", **options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_descriptions():
    assert json_of("list") == kernelry.list_kernels() == cli("list").stdout.split()
    assert json_of("devices") == kernelry.devices()
    assert "not available: the WebGPU library" in cli("devices", env={"KERNELRY_WEBGPU_LIBRARY": "/none"}).stdout
    assert "| bias (optional) | C |" in cli("show", "ai.onnx.Gemm").stdout
    assert json_of("show", "com.microsoft.QuickGelu")["attributes"] == {"alpha": 1.702}


@pytest.mark.parametrize("kind", ["cpu", "webgpu"])
def test_run_reads_and_writes_each_format(tmp_path, kind):
    np.save(tmp_path / "a é.npy", A)
    save_file({"w": A, "other": np.zeros(1, np.int64)}, tmp_path / "w.safetensors")
    onnx.save_tensor(helper.make_tensor("c", onnx.TensorProto.FLOAT, [2], [10, 20]), tmp_path / "c.pb")
    call = ["run", "ai.onnx.Gemm", "a=a é.npy", "b=w.safetensors:w", "C=c.pb", "M=2", "-a", "transB=1", "-d", kind]
    expected = (A @ A.T + [10, 20]).tolist()
    assert json_of(*call, cwd=tmp_path)["y"]["data"] == [*expected[0], *expected[1]]
    json_of(*call, "-o", "y.npy", "-o", "Y=y.pb", "-o", "y.safetensors", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == expected
    assert numpy_helper.to_array(onnx.load_tensor(tmp_path / "y.pb")).tolist() == expected
    assert load_file(tmp_path / "y.safetensors")["y"].tolist() == expected


def test_files_as_others_save_them(tmp_path):
    for version, array in [((1, 0), A.astype(">f8")), ((2, 0), np.asfortranarray(A)), ((3, 0), A.astype(np.float16))]:
        with open(tmp_path / f"{version[0]}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version)
    onnx.save_tensor(helper.make_tensor("x", onnx.TensorProto.FLOAT16, [2, 3], A.ravel()), tmp_path / "x.pb")
    save_file({"x": A}, tmp_path / "x.safetensors")
    for given in ("x=1.npy", "x=2.npy", "x=3.npy", "x=x.pb", "x.safetensors"):
        y = json_of("run", "ai.onnx.Identity", given, "-d", "cpu", cwd=tmp_path)["y"]
        assert (y["shape"], y["data"]) == ([2, 3], [0, 1, 2, 3, 4, 5])


def test_explain_needs_no_files():
    text = cli("explain", "ai.onnx.Gemm", "a=float16[1,64]", "b=float16[64,8]", "-d", "webgpu").stdout
    assert "takes the variant matvec_n" in text
    assert "not matvec_k: needs" in text
    assert "@compute" in text


def bench_names(op):
    return kernelry.get_kernel(op, device="cpu")._core.bench_names()


def test_every_package_with_a_variant_has_benchmarks():
    for op in kernelry.list_kernels():
        assert bool(bench_names(op)) == bool(kernelry.get_kernel(op, device="cpu").variants()), op


@pytest.mark.parametrize(
    "op",
    [
        op if op == "ai.onnx.Relu" else pytest.param(op, marks=pytest.mark.full)
        for op in kernelry.list_kernels()
        if bench_names(op)
    ],
)
def test_a_benchmark_runs(op):
    case = "128x768x768 (" if op == "ai.onnx.Gemm" else bench_names(op)[0]
    results = json_of("bench", op, "--case", case, "--seconds", "0.01", "-d", "cpu")["results"]
    assert min(result["seconds"] for result in results) > 0


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "Usage"),
        (["fly"], 2, "fly"),
        (["run"], 2, "operator is required"),
        (["run", "ai.onnx.Relu", "x.npy"], 2, "expected KEY=FILE"),
        (["run", "ai.onnx.Relu", "x=x.npy", "-d", "tpu"], 2, "tpu"),
        (["show", "Relu"], 1, "did you mean ai.onnx.Relu?"),
        (["run", "ai.onnx.Relu", "x=none.npy"], 1, "cannot read none.npy"),
        (["run", "ai.onnx.Relu", "x=page.npy"], 1, "page.npy: this is an HTML page"),
        (["run", "ai.onnx.Relu", "x=words.npy"], 1, "words.npy: this is not a .npy file"),
        (["run", "ai.onnx.Relu", "x=cut.npy"], 1, "needs 24 bytes of data, but there are 20"),
        (["run", "ai.onnx.Relu", "x=x.npy", "-o", "y.txt"], 1, "must end in"),
        (["run", "ai.onnx.Relu", "x=x.npy", "-o", "none/y.npy"], 1, "cannot write none/y.npy"),
        (["run", "ai.onnx.Relu", "x=bfloat16[2]", "-o", "x.npy"], 1, ".npy cannot hold bfloat16"),
        (["test", "ai.onnx.Relu", "--case", "none such"], 1, "no case was run"),
    ],
)
def test_failures_have_a_message_and_an_exit_code_and_lose_nothing(tmp_path, arguments, code, message):
    np.save(tmp_path / "x.npy", A)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-4])
    (tmp_path / "page.npy").write_text("<html>not found</html>")
    (tmp_path / "words.npy").write_text("1, 2, 3, 4, 5, 6")
    result = cli(*arguments, cwd=tmp_path)
    assert result.returncode == code
    assert message in result.stderr
    assert np.load(tmp_path / "x.npy").tolist() == A.tolist()


def test_a_quick_test_has_every_case_and_variant_but_not_each_with_each():
    def checks(*options):
        results = json_of(
            "test", "ai.onnx.MatMul", "--isa", kernelry.instruction_sets()[0], "--device", "cpu", *options
        )
        return [(*each["case"].rsplit(" (", 1), each["variant"]) for each in results["results"]]

    full, quick = checks(), checks("--quick")
    assert set(quick) < set(full)
    for part in (0, 2):
        assert {check[part] for check in quick} == {check[part] for check in full}
    assert len({check[1] for check in quick}) > 2
    assert len({check[::2] for check in quick}) < len({check[::2] for check in full})


def test_tests_fail_without_webgpu():
    result = cli("test", "ai.onnx.Relu", env={"KERNELRY_WEBGPU_LIBRARY": "/none"})
    assert result.returncode == 1
    assert "--device cpu" in result.stderr
