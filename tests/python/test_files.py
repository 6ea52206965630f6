"""Files as people save them, and names that try to be more than text."""

import json

import numpy as np
import onnx
import pytest

import kernelry
from graphs import Graph
from support import cli

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
STAND_INS = [(POINTER, "a Git LFS pointer"), (b"\xef\xbb\xbf\r\n <!DOCTYPE HTML><html>" + b" " * 999, "an HTML page")]


def scaling_model():
    g = Graph()
    return g.model(g.Mul(g.input(40), np.arange(40, dtype=np.float32)))


@pytest.mark.parametrize(("content", "named"), STAND_INS, ids=["pointer", "page"])
@pytest.mark.parametrize("name", ["m.onnx", "m.data", "x.npy", "x.safetensors", "x.pb", "p/manifest.json"])
def test_what_stands_in_a_files_place_is_named(tmp_path, content, named, name):
    onnx.save(scaling_model(), tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "p").mkdir()
    (tmp_path / name).write_bytes(content)
    feed = f"x0={name}" if name.startswith("x") else "x0=float32[40]"
    result = cli("run", "p" if name.startswith("p") else "m.onnx", feed, "-d", "cpu", cwd=tmp_path)
    assert result.returncode == 1
    assert name in result.stderr
    assert named in result.stderr


def test_paths_with_spaces_and_accents(tmp_path):
    folder = tmp_path / "mes modèles 模型"
    folder.mkdir()
    onnx.save(
        scaling_model(), folder / "é m.onnx", save_as_external_data=True, location="poids à.bin", size_threshold=0
    )
    np.save(folder / "entrée 1.npy", np.full(40, 2, np.float32))
    result = cli("run", folder / "é m.onnx", f"x0={folder}/entrée 1.npy", "-o", folder / "ü y.npy", "-d", "cpu")
    assert result.returncode == 0, result.stderr
    assert np.load(folder / "ü y.npy").tolist() == list(range(0, 80, 2))
    assert kernelry.InferenceSession(folder / "é m.onnx", "cpu").run(None, {"x0": [1.0] * 40})[0][39] == 39


def test_a_package_saved_on_windows_passes_its_tests_and_packs(tmp_path):
    source = tmp_path / "mon paquet é"
    assert cli("new", "com.example.Softsign", source).returncode == 0
    for path in source.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for command in (("test", source), ("pack", source, tmp_path / "packed"), ("test", tmp_path / "packed", "--quick")):
        result = cli(*command)
        assert result.returncode == 0, result.stdout + result.stderr


def test_an_output_replaces_what_its_link_leads_to_and_never_a_device(tmp_path):
    (tmp_path / "old.npy").write_bytes(b"old")
    (tmp_path / "y.npy").symlink_to("old.npy")
    (tmp_path / "folder.npy").mkdir()
    call = ("run", "ai.onnx.Abs", "x=float32[3]", "-d", "cpu", "-o")
    assert cli(*call, "y.npy", cwd=tmp_path).returncode == 0
    assert (tmp_path / "y.npy").is_symlink()
    assert np.load(tmp_path / "old.npy").shape == (3,)
    assert "no plain file" in cli(*call, "folder.npy", cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.npy", "old.npy", "y.npy"]


def test_a_models_names_stay_text(device, tmp_path):
    name = '"}, */ fn main() {} // \\ {{ 1 / 0 }} <script>\n\x1b[2J'
    model = scaling_model()
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = name
    onnx.save(model, tmp_path / "m.onnx")
    call = (tmp_path / "m.onnx", "x0=float32[40]", "-d", device.kind)
    assert list(json.loads(cli("run", *call, "--json").stdout)) == [name]
    assert json.loads(cli("explain", *call, "--json").stdout)["kernels"][0]["name"] == name
    # A terminal would obey an escape.
    for result in (cli("run", *call), cli("explain", *call), cli("run", call[0], "x0=float32[7]", *call[2:])):
        assert "\x1b" not in result.stdout + result.stderr


def test_a_packages_names_stay_out_of_its_shaders_code(tmp_path):
    assert cli("new", "com.example.Softsign", tmp_path / "p").returncode == 0
    manifest = json.loads((tmp_path / "p/manifest.json").read_text())
    manifest["name"] = manifest["variants"][1]["id"] = manifest["variants"][2]["id"] = "a\n*/ fn main() {}"
    manifest["variants"][2]["id"] += " "
    (tmp_path / "p/manifest.json").write_text(json.dumps(manifest))
    kernel = kernelry.get_kernel(str(tmp_path / "p"), device="webgpu")
    for variant in kernel.variants():
        assert kernel(x=np.float32([3]), variant=variant)["y"] == pytest.approx(0.75)
