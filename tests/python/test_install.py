"""What users get: the CMake package, the wheel, and the example."""

import re
import sys

import pytest

from support import BUILD, ROOT, output_of


def test_find_package_works_from_an_install(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    output_of("cmake", "-S", ROOT / "examples/custom_kernel", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    assert output_of(build / "custom_kernel") == "34 74\n"
    assert "0 failed" in output_of(prefix / "bin/kernelry", "test", "ai.onnx.Relu", "--case", "known")


def test_the_example_says_when_it_has_no_network(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    text = output_of(sys.executable, ROOT / "examples/feed_forward.py", "--tokens", "16", env=offline)
    assert "seeded random numbers" in text
    errors = dict(re.findall(r"^kernelry, (\w+).* (\S+e-\d+) ", text, re.MULTILINE))
    assert errors.keys() == {"CPU", "WebGPU"}
    assert max(map(float, errors.values())) < 1e-4


def test_the_demo_ranks_the_sentence_that_answers_first():
    text = output_of(sys.executable, ROOT / "examples/search.py")
    assert "Knead the dough" in text.splitlines()[2]
    differences = re.findall(r"^kernelry, \w+.* (\S+e[-+]\d+) ", text, re.MULTILINE)
    assert len(differences) == 2
    assert max(map(float, differences)) < 1e-5


def test_the_corpus_is_embedded_on_dask():
    text = output_of(sys.executable, ROOT / "examples/dask_corpus.py")
    assert float(re.fullmatch(r"Embedded 60 texts in 384 dimensions, within (\S+) of one process.\n", text)[1]) < 1e-5


def test_the_readmes_example_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert output_of(sys.executable, "-c", code).strip() == "(1, 5, 384)\n(128, 3072)"


@pytest.mark.full
def test_pip_installs_from_a_git_url_with_all_that_it_needs(tmp_path):
    outside = {"env": {"PYTHONPATH": ""}, "cwd": tmp_path}
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    output_of(tmp_path / "venv/bin/pip", "install", f"git+file://{ROOT}", timeout=1800, **outside)
    code = (
        "import kernelry, numpy; print(kernelry.get_kernel('ai.onnx.Relu', device='webgpu')(x=numpy.float32([-1, 2])))"
    )
    assert "[0., 2.]" in output_of(tmp_path / "venv/bin/python", "-c", code, **outside)
    assert "0 failed" in output_of(tmp_path / "venv/bin/kernelry", "test", "ai.onnx.Relu", **outside)
    (library,) = tmp_path.glob("venv/lib/*/site-packages/kernelry/lib/libkernelry.so")
    (highway,) = [line for line in output_of("ldd", library).splitlines() if "libhwy" in line]
    assert "site-packages" in highway
