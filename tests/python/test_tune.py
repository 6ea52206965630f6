"""`kernelry tune`, and the table that it writes."""

import json
import warnings

import numpy as np
import onnx
import pytest

import kernelry
from graphs import Graph
from support import ROOT, assert_product, cli

X = np.linspace(-1, 1, 4096, dtype=np.float32)
# Its default wastes time by a factor of hundreds, and two of its fast settings are wrong.
DETOUR = ROOT / "tests/packages/Detour"


def tuned(*arguments, table):
    result = cli("tune", *arguments, "--tuning", table, "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)["results"]


def explained(table, package=DETOUR, x=X, **options):
    return kernelry.get_kernel(package, device=kernelry.Device("webgpu", tuning=table)).explain(x=x, **options)


@pytest.fixture(scope="module")
def detour(tmp_path_factory):
    table = tmp_path_factory.mktemp("tuning") / "table.json"
    return tuned(DETOUR, "-d", "webgpu", table=table)[0], table


def test_the_fastest_right_candidate_wins(detour):
    result, _ = detour
    assert (result["variant"], result["tunables"]) == ("shader", {"turns": 1})
    rejected = {(one["variant"], one["tunables"].get("turns")): one["why"] for one in result["rejected"]}
    assert rejected.keys() == {("idle", None), ("shader", 0)}
    assert "but should be" in rejected["idle", None]


def test_later_calls_of_that_shape_use_it(detour, monkeypatch):
    _, table = detour
    assert "TURNS = 1u" in explained(table)["dispatches"][0]["wgsl"]
    assert explained(table)["tuned"]
    assert not explained(table, x=X[1:])["tuned"]
    assert not explained(table, variant="shader")["tuned"]
    assert not explained(None)["tuned"]
    monkeypatch.delenv("KERNELRY_TUNING")
    monkeypatch.setenv("KERNELRY_CACHE", str(table.parent))
    (table.parent / "tuning.json").write_text(table.read_text())
    assert explained(None)["tuned"]
    assert not explained("none")["tuned"]


def test_a_packed_copy_shares_its_tuning(detour, tmp_path):
    cli("pack", DETOUR, tmp_path)
    assert explained(detour[1], tmp_path)["tuned"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"digest": "', '"digest": "x', "stale.*the package has changed"),
        ('"driver": "', '"driver": "x', "stale.*the driver has changed"),
        ('"adapter": "', '"adapter": "x', "nothing for"),
        ('"format": 1', '"format": 2', "its format is 2"),
        ("]}", "", "is ignored"),
        ('"tunables": {', '"other": {', "tunables"),
        ('"variant": "shader"', '"variant": "gone"', "no variant 'gone'"),
        ('"turns": 1', '"turns": 3', "turns cannot be 3"),
    ],
)
def test_a_stale_or_damaged_table_is_ignored_with_a_warning(detour, tmp_path, old, new, message):
    (tmp_path / "table.json").write_text(detour[1].read_text().replace(old, new))
    with pytest.warns(kernelry.TuningWarning, match=message):
        assert not explained(tmp_path / "table.json")["tuned"]


def test_saving_keeps_other_entries_and_sets_a_damaged_file_aside(detour, tmp_path):
    table = tmp_path / "table.json"
    table.write_text("mine")
    arguments = ("ai.onnx.Gemm", "-d", "cpu", "--case", "128x768x768 (float32)", "--seconds", 1)
    tuned(*arguments, table=table)
    assert (tmp_path / "table.json.old").read_text() == "mine"
    table.write_text(detour[1].read_text())
    tuned(*arguments, table=table)
    assert {one["operator"] for one in json.loads(table.read_text())["entries"]} == {
        "ai.onnx.Gemm",
        "com.example.Detour",
    }


def test_a_model_is_tuned_for_its_own_shapes(tmp_path, device):
    g = Graph()
    a, b = np.float32(np.random.default_rng(0).standard_normal((2, 3, 64))), np.eye(64, 32, dtype=np.float32) + 0.5
    y = g.MatMul(g.Transpose(g.input(value=a), perm=[1, 0, 2]), b)
    onnx.save(g.model(y), tmp_path / "model.onnx")
    table = tmp_path / "table.json"
    results = tuned(tmp_path / "model.onnx", "-d", device.kind, "--seconds", 4, table=table)
    (product,) = (one for one in results if "MatMul" in one["operator"])
    assert product["tried"] > 1
    assert product["rejected"] == []

    # Whichever has won, another shows that the session obeys the table.
    other = (
        "portable" if device.kind == "webgpu" else {"stream": "packed", "packed": "stream"}[product["defaultVariant"]]
    )
    document = json.loads(table.read_text())
    document["entries"] = [
        one | {"variant": other, "tunables": {}} for one in document["entries"] if "MatMul" in one["operator"]
    ]
    table.write_text(json.dumps(document))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        session = g.session(y, device=kernelry.Device(device.kind, tuning=table))
    assert other in [step["variant"] for step in session.profile(g.feeds)]
    assert_product(session.run(None, g.feeds)[0].reshape(6, 32), a.transpose(1, 0, 2).reshape(6, 64), b)


def test_the_budget_ends_the_search(tmp_path):
    result = cli("tune", "ai.onnx.Gemm", "-d", "cpu", "--seconds", 0.001, "--tuning", tmp_path / "t.json", "--json")
    assert [one.get("skipped") for one in json.loads(result.stdout)["results"]][1:] == ["no time is left"] * 27


def test_options_for_models_are_refused_for_operators(tmp_path):
    for command in ("run", "explain", "bench", "tune"):
        assert cli(command, "ai.onnx.Relu", "--package", tmp_path, "--tuning", tmp_path / "t.json").returncode == 2
