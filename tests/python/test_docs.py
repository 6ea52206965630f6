"""Runs the docs' samples. Those in JavaScript are js/test/docs.test.js's, and the guide has its own test."""

import json
import re
import shlex

import numpy as np
import pytest
import tokenizers

import kernelry
from samples import samples, write_files
from support import BUILD, ROOT, cli, output_of


def written_in(language, but=("README.md", "writing.md")):
    chosen = [(page, code) for page, own, code in samples() if own == language and page not in but]
    return [pytest.param(code, id=page) for page, code in chosen]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_files(folder)
    return folder


def test_each_sample_is_in_a_language_that_is_run():
    assert {language for _, language, _ in samples()} == {"python", "sh", "cpp", "js", "json"}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (
                    page.name,
                    anchor,
                )


@pytest.mark.parametrize("code", written_in("python"))
def test_python(code, folder, hub, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
    assert cli("pack", "path/to/package", tmp_path / "packed").returncode == 0
    root = tmp_path / "packed/build/webgpu"
    files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.*")}
    hub.publish("someone/softsign", "v1", files)
    device, square = kernelry.Device.shared("cpu"), np.ones((4, 4), np.float32)
    names = {
        **dict.fromkeys("abcx", square),
        "np": np,
        "kernelry": kernelry,
        "device": device,
        "s": square[0],
        "ids": np.load("ids.npy"),
        "norm": kernelry.get_kernel("ai.onnx.LayerNormalization", device=device),
        "reshape": kernelry.get_kernel("ai.onnx.Reshape", device=device),
        "session": kernelry.InferenceSession("cached.onnx", device),
        "feeds": {},
        "tokenizer": tokenizers.Tokenizer.from_file("tokenizer.json"),
    }
    exec(code.replace("https://example.com/softsign", hub.put("/softsign", files)), names)


@pytest.mark.parametrize("code", written_in("sh"))
def test_commands(code, folder):
    for line in code.splitlines():
        program, *arguments = shlex.split(re.sub(r"--seconds \d+", "", line), comments=True)
        brief = ["--seconds", 0.01] if arguments[0] in ("tune", "bench") else []
        table = ["--tuning", "table.json"] if arguments[0] == "tune" else []
        result = cli(*arguments, *brief, *table, cwd=folder)
        assert (program, result.returncode) == ("kernelry", 0), line + result.stdout + result.stderr


def test_the_readmes_commands_are_those_of_dev():
    named = {word for page, language, code in samples() for word in re.findall(r"^\./dev (\w+)", code, re.MULTILINE)}
    assert {"demo", "test"} <= named <= set(re.findall(r"^  (\w+) ", output_of(ROOT / "dev", "help"), re.MULTILINE))


def test_cpp(folder):
    bodies = "".join(f"{{{re.sub('#include.*', '', sample.values[0])}}}" for sample in written_in("cpp"))
    source = f"#include <kernelry/kernelry.h>\nint main() {{ float a[8]{{}}, b[12]{{}}; int64_t ids[5]{{}}; {bodies} }}"
    (folder / "main.cpp").write_text(source)
    link = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lkernelry"]
    output_of("c++", "-std=c++20", f"-I{ROOT}/include", "main.cpp", *link, cwd=folder)
    output_of(folder / "a.out", cwd=folder)


@pytest.mark.parametrize("code", written_in("json"))
def test_manifests(code, tmp_path):
    sample = json.loads(code)
    a = b = np.float32([[1, 2], [3, 4]])
    expected = a * b / (1 + np.exp(-a))
    if "steps" in sample:  # a variant
        ports = {"inputs": [{"role": role, "dtype": "T"} for role in "AB"], "typeConstraints": {"T": "floats"}}
        outputs = [{"role": "Y", "dtype": "T", "shape": "shapes.A"}]
        sample = {
            "name": "Own",
            **ports,
            "outputs": outputs,
            "attributes": {"transB": 1, "alpha": 2.0},
            "variants": [sample],
        }
        expected = 2 * a @ b.T
    (tmp_path / "manifest.json").write_text(json.dumps(sample))
    np.testing.assert_allclose(kernelry.get_kernel(str(tmp_path), device="cpu")(a=a, b=b)["y"], expected, rtol=1e-5)
