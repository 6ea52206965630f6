"""A package's way from `kernelry new` through its mistakes and a model to `kernelry pack`."""

import base64
import hashlib
import json
import pickle
import re
import shlex
import shutil
import zlib

import numpy as np
import onnx.parser
import pytest

import kernelry
from graphs import Graph, operators
from support import ROOT, cli, output_of, python_output

NAME = "com.example.Softsign"
X = np.float32([[1, -3, 0], [7, 3, -1]])


def succeeds(*arguments, **options):
    result = cli(*arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def complaint(*arguments):
    result = cli(*arguments)
    assert result.returncode == 1
    return result.stdout + result.stderr


def edit(path, old, new):
    """Gives the line of the change."""
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))
    return text[: text.index(old)].count("\n") + 1


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def source(tmp_path):
    succeeds("new", NAME, tmp_path / "source")
    return tmp_path / "source"


@pytest.fixture
def packed(source, tmp_path):
    succeeds("pack", source, tmp_path / "packed")
    return tmp_path / "packed"


def test_the_guide_works_as_it_is_written(tmp_path):
    guide = (ROOT / "docs/writing.md").read_text()
    printed = [succeeds(*shlex.split(line)[1:], cwd=tmp_path) for line in "".join(blocks(guide, "sh")).splitlines()]
    assert re.search(r"ok +com.example.Softsign +cpu.*ok +com.example.Softsign +webgpu", printed[1], re.DOTALL)
    (code,) = blocks(guide, "python")
    assert python_output(code, cwd=tmp_path) == "[-0.25  0.5 ]"


def test_the_reference_is_current():
    assert succeeds("show") == (ROOT / "docs/reference.md").read_text(), "run: kernelry show > docs/reference.md"


def test_new_takes_only_an_operators_name_and_replaces_nothing(source):
    for name in ("Softsign", "com..Softsign", "com.example.", 'com."x'):
        assert cli("new", name, source / "other").returncode == 2
    (source / "manifest.json").unlink()
    assert "exists already" in complaint("new", NAME, source)
    assert sorted(path.name for path in source.iterdir()) == ["bench.json", "kernel.wgsl.jinja", "test.json"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("manifest.json", '"attributes"', '"atributes"', "unknown field 'atributes'"),
        ("manifest.json", '"uniforms"', '"uniform"', "unknown field 'uniform'"),
        ("manifest.json", ', "shape": "problem.outputShape"', "", "has no shape"),
        ("manifest.json", '"X", "dtype": "T"', '"X", "dtype": "float33"', "float33"),
        ("manifest.json", '"backend": "cpu"', '"backend": "gpu"', "must be 'cpu', 'webgpu' or 'any'"),
        ("manifest.json", '"version": 1', '"version": "one"', "version"),
        ("manifest.json", "abs(X)", "cot(X)", "no function 'cot'"),
        ("manifest.json", '"alpha": "attrs.alpha"', '"alpha": "attrs.beta"', "attrs.beta is not defined"),
        ("manifest.json", '"tunables.threads"', '"tunables.threads +"', "expected a value"),
        ("manifest.json", "logicalDtypes.T ==", "logicalTypes.T ==", "logicalTypes.T is not defined"),
        ("manifest.json", '"kernel.wgsl.jinja"', '"shader.wgsl.jinja"', "has no file"),
        ("test.json", '"attrs": {"alpha": 0.25}', '"atrs": {}', "unknown field 'atrs'"),
        ("kernel.wgsl.jinja", "{{ tunables.threads }}", "{{ tunables.threads | nope }}", "unknown filter"),
        ("kernel.wgsl.jinja", "params.alpha", "params.beta", "beta"),
        ("kernel.wgsl.jinja", "let i =", "let i", "does not compile"),
    ],
)
def test_a_mistake_is_reported_with_its_file_line_and_cause(source, file, old, new, cause):
    line = edit(source / file, old, new)
    said = complaint("test", source, "--device", "webgpu")
    assert re.search(rf"{file}:{line}\b", said), said
    assert cause in said


def test_a_wrong_call_is_not_blamed_on_the_package(source):
    with pytest.raises(kernelry.Error, match=rf"^{NAME}: there is no attribute 'beta'"):
        kernelry.get_kernel(source)(x=X, attrs={"beta": 1})


def test_each_line_of_a_shader_says_where_it_comes_from(source):
    (source / "part.jinja").write_text("{% macro two() %}\nM1\nM2\n{% endmacro %}\nP5\n{{ two() }}")
    (source / "kernel.wgsl.jinja").write_text(
        "K1\n{# a\ncomment #}\n{% for i in range(2) %}\n  K5 {{ i }} more\n\n  K7\n{% endfor %}\n"
        "{% include 'part.jinja' %}\nK10"
    )
    wgsl = kernelry.get_kernel(source, device="webgpu").explain(x=X)["dispatches"][0]["wgsl"]
    origins = re.findall(r"(\w+).*  // (\w+)[.\w]+:(\d+)\n", wgsl)
    expected = "K1 kernel 1, K5 kernel 5, K7 kernel 7, K5 kernel 5, K7 kernel 7, P5 part 5, M1 part 6, M2 part 6, "
    assert ", ".join(map(" ".join, origins)) == expected + "K10 kernel 10"


def test_a_shader_for_dense_tensors_runs_between_views(source, device):
    g = Graph()
    y = g.Neg(g.Softsign(g.Transpose(g.input(value=X)), domain="com.example"))
    session = g.session(y, device=device, packages=[source], fallback=False)
    for each in (session, pickle.loads(pickle.dumps(session))):
        np.testing.assert_allclose(each.run(None, g.feeds)[0], -X.T / (1 + abs(X.T)), rtol=1e-6)
    variants = {step["op"]: step["variant"] for step in session.profile(g.feeds)}
    assert variants[NAME] == {"cpu": "simd", "webgpu": "shader"}[device.kind]
    with pytest.raises(kernelry.Error, match=f"unsupported operators: {NAME}"):
        g.session(y, device=device)


def test_a_package_without_the_cpu_serves_small_constants_too(source):
    manifest = json.loads((source / "manifest.json").read_text())
    (source / "manifest.json").write_text(json.dumps(manifest | {"variants": manifest["variants"][1:]}))
    g = Graph()
    y = g.Add(g.input(value=X), g.Softsign(3.0, domain="com.example"))
    np.testing.assert_allclose(g.session(y, device="webgpu", packages=[source]).run(None, g.feeds)[0], X + 0.75)


def test_a_package_is_preferred_to_a_built_in_operator_and_is_not_fused(tmp_path, device):
    succeeds("new", "ai.onnx.Relu", tmp_path)
    g = Graph()
    y = g.Relu(g.MatMul(g.input(value=X), np.eye(3, dtype=np.float32)))
    assert operators(g.session(y, device=device).nodes()) == ["FusedMatMul"]
    session = g.session(y, device=device, packages=[tmp_path])
    np.testing.assert_allclose(session.run(None, g.feeds)[0], X / (1 + abs(X)), rtol=1e-6)


def test_a_package_is_preferred_to_a_function_of_the_model(source, tmp_path):
    model = """
        <ir_version: 9, opset_import: ["": 20, "com.example": 1]>
        g (float[1] x) => (float[1] y) { y = com.example.Softsign(x) }
        <domain: "com.example", opset_import: ["": 20]>
        Softsign (x) => (y) { y = Neg(x) }"""
    onnx.save(onnx.parser.parse_model(model), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.float32([3]))
    for options, expected in (([], -3), (["--package", source], 0.75)):
        succeeds("run", "model.onnx", *options, "x=x.npy", "-o", "y.npy", "-d", "cpu", cwd=tmp_path)
        assert np.load(tmp_path / "y.npy").tolist() == [expected]


def test_wrong_packages_for_a_session_are_refused(source, packed):
    g = Graph()
    y = g.Neg(g.input(1))
    for packages, message in (
        (str(source), "must be a list of folders"),
        ([source / "nowhere"], "no operator or package folder"),
        ([source, packed], f"two of the packages are called {NAME}"),
    ):
        with pytest.raises(kernelry.Error, match=message):
            g.session(y, packages=packages)


def test_pack_lists_each_file_with_its_digest(source, tmp_path):
    for size in range(54, 67):  # around the end of a block of SHA-256
        (source / f"part{size}.jinja").write_text("é".encode().ljust(size, b"x").decode())
    metadata = json.loads(succeeds("pack", source, tmp_path / "packed", "--json"))
    folder = tmp_path / "packed/build/webgpu"
    assert json.loads((folder / "metadata.json").read_text()) == metadata
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "metadata.json"]
    assert metadata["digest"]["files"] == {
        str(path.relative_to(folder)): base64.b64encode(hashlib.sha256(path.read_bytes()).digest()).decode()
        for path in files
    }
    assert {"map/map.wgsl.jinja", "part60.jinja"} < metadata["digest"]["files"].keys()
    assert "extends" not in json.loads((folder / "manifest.json").read_text())


def test_pack_notes_the_commit(tmp_path):
    source = tmp_path / "it's mine"
    succeeds("new", NAME, source)

    def provenance():
        return json.loads(succeeds("pack", source, tmp_path / "packed", "--json"))["provenance"]["kernel"]

    assert provenance() is None
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        output_of(*git, *command)
    sha = output_of(*git, "rev-parse", "HEAD").strip()
    assert provenance() == {"sha": sha, "dirty": False}
    edit(source / "manifest.json", "1.0", "2.0")
    assert provenance() == {"sha": sha, "dirty": True}


def test_pack_replaces_only_its_own_files(source, packed):
    (source / "bench.json").unlink()
    (packed / "build/webgpu/notes.txt").write_text("mine")
    succeeds("pack", source, packed)
    assert not (packed / "build/webgpu/bench.json").exists()
    assert (packed / "build/webgpu/notes.txt").read_text() == "mine"
    for name in ("README.md", "build/webgpu/test.json"):
        (packed / name).write_text("edited")
        assert name in complaint("pack", source, packed)
        assert (packed / name).read_text() == "edited"


def test_a_published_package_needs_no_cases_and_takes_unknown_metadata(packed, device):
    for name in ("test.json", "bench.json"):
        (packed / "build/webgpu" / name).unlink()
    edit(packed / "build/webgpu/metadata.json", '"backend"', '"later": 1, "backend"')
    for folder in (packed, packed / "build/webgpu"):
        np.testing.assert_allclose(kernelry.get_kernel(folder, 1, device)(x=X)["y"], X / (1 + abs(X)), rtol=1e-6)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("kernel.wgsl.jinja", "X[i] /", "X[i] *", "kernel.wgsl.jinja has changed since it was packed"),
        ("metadata.json", '"bench.json"', '"../../README.md"', "'../../README.md' leaves the package"),
        ("metadata.json", '"manifest.json"', '"other.json"', "lacks manifest.json"),
        ("metadata.json", '"map/map.wgsl.jinja"', '"other.jinja"', "has no file 'map/map.wgsl.jinja'"),
        ("metadata.json", "kernelry-1", "2.0", 'manifestSpec is "2.0"'),
        ("metadata.json", "sha256", "md5", 'algorithm is "md5"'),
    ],
)
def test_a_published_package_runs_only_what_its_digests_cover(packed, file, old, new, message):
    edit(packed / "build/webgpu" / file, old, new)
    with pytest.raises(kernelry.Error, match=re.escape(message)):
        kernelry.get_kernel(packed, device="webgpu")(x=X.astype(np.float16))


@pytest.mark.parametrize("name", kernelry.list_kernels())
def test_a_built_in_operator_packs_with_a_card_whose_call_runs(name, tmp_path, monkeypatch, request):
    succeeds("pack", name, tmp_path)
    monkeypatch.chdir(tmp_path)
    card = (tmp_path / "README.md").read_text()
    if "A session carries it out itself." in card:
        assert not blocks(card, "python")
        return
    (code,) = blocks(card, "python")
    printed = []
    # The packages' own tests cover the shaders, which take a software GPU a while.
    on_gpu = request.config.getoption("--full") or zlib.crc32(name.encode()) % 8 == 0
    exec(code.replace('(".")', '(".", device="webgpu")') if on_gpu else code, {"print": printed.append})
    assert all(isinstance(y, np.ndarray) for y in printed[0].values())


@pytest.mark.parametrize(
    "changes",
    [
        {"outputs": [{"role": "Y", "dtype": "T", "shape": [1]}]},
        {"derive": {"problem": "mapProblem(inputs, formula, shape=[1000, 1, 1])"}},
        {"variants": [{"id": "own", "backend": "cpu", "kernel": "map", "derive": {"problem": "problem"}}]},
        {"variants": [{"id": "own", "backend": "cpu", "kernel": "normalize"}]},
    ],
)
def test_a_built_in_kernel_takes_no_other_contract(source, changes):
    manifest = json.loads((source / "manifest.json").read_text())
    (source / "manifest.json").write_text(json.dumps(manifest | changes))
    with pytest.raises(kernelry.Error, match="runs only under the contract that it was written for"):
        kernelry.get_kernel(str(source), device="cpu")(x=X)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"views": [{"strides": [3, 1], "offset": 1}]}, "no part of the first input"),
        ({"outputStrides": [99, 1]}, "no order of the axes"),
    ],
)
def test_a_layout_must_stay_inside_its_tensor(source, changes, message):
    manifest = json.loads((source / "manifest.json").read_text())
    (source / "manifest.json").write_text(json.dumps(manifest | changes))
    g = Graph()
    with pytest.raises(kernelry.Error, match=message):
        g.session(g.Neg(g.Softsign(g.input(2, 3), domain="com.example")), packages=[source]).run(None, g.feeds)


@pytest.mark.full
def test_a_packed_gemm_can_be_changed_and_passes_its_tests(tmp_path):
    succeeds("pack", "ai.onnx.Gemm", tmp_path / "packed")
    shutil.copytree(tmp_path / "packed", tmp_path / "mine", ignore=shutil.ignore_patterns("metadata.json"))
    edit(tmp_path / "mine/build/webgpu/manifest.json", '"sumThreads": 64', '"sumThreads": 32')
    succeeds("test", tmp_path / "mine", "--device", "webgpu")


# Where GCC 12 freed a half-made value twice.
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("ai.onnx.ScatterND", "attrs.reduction)", "null)", "string"),
        ("ai.onnx.Gemm", ": 32768", ": 1e300", "1e\\+300"),
    ],
)
def test_a_mistake_in_a_packed_operator_is_an_error(tmp_path, name, old, new, message):
    succeeds("pack", name, tmp_path)
    folder = tmp_path / "build/webgpu"
    (folder / "metadata.json").unlink()
    (folder / "manifest.json").write_text((folder / "manifest.json").read_text().replace(old, new))
    inputs = {"a": X, "b": X.T} if name.endswith("Gemm") else {"data": X, "indices": np.int64([[0]]), "updates": X[:1]}
    with pytest.raises(kernelry.Error, match=message):
        kernelry.get_kernel(str(folder), device="webgpu")(**inputs)


def test_a_cases_number_that_no_integer_holds_is_an_error(source):
    case = {"dtypes": ["float32"], "inputs": {"x": {"shape": [1], "dtype": "int32", "data": [1e30]}}}
    (source / "test.json").write_text(json.dumps({"cases": {"huge": case}}))
    assert "expected an integer, but got 1e+30" in complaint("test", source, "--device", "cpu")
