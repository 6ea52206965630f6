"""Each field of spec 1.0, in packages of our own that a local server holds."""

import itertools
import json
import re

import numpy as np
import pytest

import kernelry
from graphs import Graph
from hub import files_of, published
from support import ROOT, cli

X = np.zeros((2, 3, 4), np.float32)
NUMBERS = itertools.count()


@pytest.fixture
def served(hub):
    def load(files, device="webgpu"):
        url = hub.put(f"/package{next(NUMBERS)}", published(files_of(files) if isinstance(files, str) else files))
        return kernelry.get_kernel(url, device=device, trust_remote_code=True)

    return load


def variant(name="only", **fields):
    return {"id": name, "passes": [{"id": "main", "shader": "s.jinja", "bindings": [], "dispatch": {"x": 1}}]} | fields


def with_pass(**fields):
    return [variant(passes=[variant()["passes"][0] | fields])]


@pytest.fixture
def probe(served):
    """A package whose shader is the given text."""

    def load(text="", device="webgpu", **fields):
        manifest = {
            "name": "Probe",
            "inputs": [{"role": "X", "dtype": "T"}],
            "outputs": [{"role": "Y", "dtype": "T", "shape": "shapes.X"}],
            "typeConstraints": {"T": ["float32", "float16", "int8"]},
            "variants": [variant()],
        } | fields
        return served({"manifest.json": json.dumps(manifest).encode(), "s.jinja": text.encode()}, device)

    return load


def text_of(kernel, x=X, **options):
    return re.sub(r"  // s.jinja:\d+", "", kernel.explain(x=x, **options)["dispatches"][0]["wgsl"]).strip()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_families_sets_and_uniforms(served, dtype, browser):
    for device in ("webgpu", browser):
        scale = served("Scale", device)
        x = np.arange(24, dtype=dtype).reshape(4, 6)
        assert scale.variants() == ["vec4", "scalar"]
        assert [scale.explain(x=each)["variant"] for each in (x, x[:3, :3])] == ["vec4", "scalar"]
        np.testing.assert_array_equal(scale(X=x.T, attrs={"alpha": 0.5})["Y"], x.T / 2)
        np.testing.assert_array_equal(scale(x=x, bias=x[0])["y"], 2 * x + x[0])
        assert scale(x=x[:0])["y"].shape == (0, 6)
    with pytest.raises(kernelry.Error, match=r"bias is \[4\], but must be \[6\]"):
        scale(x=x, bias=x[:, 0])
    with pytest.raises(kernelry.Error, match="must have rank 1"):
        scale(x=x, bias=x)


def test_a_large_dispatch_spills_into_full_rows(served, browser):
    x = np.arange(2 * 65535 + 7, dtype=np.float32)
    np.testing.assert_array_equal(served("Scale", browser)(x=x, tunables={"WORKGROUP_SIZE": 1})["y"], 2 * x)


def test_int64_is_converted_at_ports_that_narrow_it(served):
    take = served("Take")
    data = np.int64([-5, 2**40, -(2**40), 2**31 - 1, -(2**31), 2**31])
    at = np.arange(70_000) % 6
    expected = np.clip(data, -(2**31), 2**31 - 1)[at]
    for indices in (at, at.astype(np.uint32), take.device.tensor(at)):
        y = np.asarray(take(data=data, at=indices, outputs={"y": {"shape": at.shape}})["y"])
        assert y.dtype == np.int64
        np.testing.assert_array_equal(y, expected)
    for wrong in (-1, 2**32):
        with pytest.raises(kernelry.Error, match=f"at holds {wrong}, which does not fit"):
            take(data=data, at=np.int64([0, wrong]), outputs={"y": {"shape": [2]}})


def test_the_caller_gives_what_the_package_does_not_derive(served, probe):
    take = served("Take")
    given = {"data": np.int64([7, 8]), "at": np.int64([1, 0, 1, 1])}
    for shape in ((2, 2), (4, 1)):
        assert take(**given, outputs={"y": np.empty(shape, np.int64)})["y"].ravel().tolist() == [8, 7, 8, 8]
    with pytest.raises(kernelry.Error, match="does not derive the shape of y"):
        take(**given)
    cast = probe(
        "{{ dtypes.U }}",
        outputs=[{"role": "Y", "dtype": "U", "shape": "shapes.X"}],
        typeConstraints={"T": ["float32"], "U": ["int32", "bool"]},
    )
    assert text_of(cast, outputs={"y": {"dtype": "int32"}}) == "i32"
    for outputs, message in (
        (None, "does not derive the type of Y"),
        ({"y": {"dtype": "int8"}}, "must be one of int32, bool"),
        ({"y": {"dtype": "bool", "shape": [24]}}, r"Y is \[24\], but must be \[2, 3, 4\]"),
    ):
        with pytest.raises(kernelry.Error, match=message):
            cast.explain(x=X, outputs=outputs)


def test_shaders_from_outside_keep_their_bounds_checks(served):
    # WGSL leaves it open which element an index out of range reads, but it is of this buffer, or zero.
    y = served("Take")(data=np.int64([7] * 4), at=np.int64([4, 999, 2**28]), outputs={"y": {"shape": [3]}})["y"]
    assert set(y.tolist()) <= {0, 7}


def test_repeated_passes_update_a_tensor(served):
    running = served("RunningSum")
    for dtype, size in ((np.float32, 37), (np.int32, 8), (np.int32, 1)):
        x = np.arange(1, size + 1, dtype=dtype)
        np.testing.assert_array_equal(running(state=x)["state"], np.cumsum(np.arange(1, size + 1)))
        there = running.device.tensor(x)
        running(state=there)
        np.testing.assert_array_equal(there.numpy(), np.cumsum(x))
    add, back = running.explain(state=np.int32([1, 2]))["dispatches"]
    assert [[one.get("writable") for one in each["bindings"]] for each in (add, back)] == [[False, True], [True, False]]
    assert "spare: array<i32, 2>" in add["wgsl"]


def test_they_run_in_a_model_and_leave_its_other_values_alone(served):
    g = Graph()
    x = g.Neg(g.input(value=np.float32([1, 2, 3, 4])))
    y = g.Add(g.Scale(g.RunningSum(x, domain="com.example"), alpha=0.5, domain="com.example"), x)
    session = g.session(y, device="webgpu", packages=[served("Scale"), served("RunningSum")], fallback=False)
    assert session.run(None, g.feeds)[0].tolist() == [-1.5, -3.5, -6, -9]


def test_the_command_runs_and_packs_them(tmp_path):
    source = ROOT / "tests/packages/Take"
    assert json.loads(cli("pack", source, tmp_path, "--json").stdout)["webgpu"]["manifestSpec"] == "1.0"
    np.save(tmp_path / "i.npy", np.int64([1, 0]))
    cli("run", ".", "data=i.npy", "at=i.npy", "--declare", "y=int64[2]", "-o", "y.npy", "-d", "webgpu", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [0, 1]
    assert 'use the device "webgpu"' in cli("run", source, "data=int64[1]", "at=int64[1]", "-d", "cpu").stderr


EXPRESSIONS = {
    "7 / 2 ~ ' ' ~ 7 / 2 * 2 ~ ' ' ~ shapes.X[3 / 1.5] ~ ' ' ~ -7 % 3 ~ ' ' ~ 2.0": "3.5 7 4 -1 2",
    "[ceil(2.5), floor(2.5), min(3, 1), max(3, 1), pow(2, 5), ceilDiv(7 / 2, 2)]": "[3, 2, 1, 3, 32, 2]",
    "[pow2ceil(5), log2ceil(5), log2ceil(1), numel(shapes.Y), dim(shapes.X, -1), ranks.Y]": "[8, 3, 0, 24, 4, 3]",
    "[rows(shapes.X, 1), outer(shapes.X, -1), inner(shapes.X, 0)]": "[8, 6, 12]",
    "prefix(shapes.X, 1) + fill(9, 2) + suffix(shapes.X, 2) + shapes.X[1:]": "[2, 9, 9, 4, 3, 4]",
    "moveAxis(shapes.X, 0, -1) + broadcastShape([3, 1], [2])": "[3, 4, 2, 3, 2]",
    "[matmulShape([5, 1, 2, 3], [4, 3, 7]), matmulShape([3], [2, 3, 7]), matmulShape([3], [3])]": "[[5, 4, 2, 7], [2, 7], []]",  # noqa: E501
    "[broadcastable([1], [2]), broadcastable([3], [2]), sameShape(shapes.X, shapes.Y)]": "[true, false, true]",
    "[hasAxis([-1], 2, 3), hasAxis([0], 2, 3), hasAxis(shapes.X, 3)]": "[true, false, false]",
    "[isUniqueIntList([0, 1]), isUniqueIntList([1, 1]), isUniqueIntList([0.5])]": "[true, false, false]",
    "[has(shapes, 'X'), has(attrs, 'axis'), device.features.has('none'), f16Ok('f32')]": "[true, false, false, true]",
    "[dtypeBytes('f16'), dtypeBytes('int64'), onnxDtypeCode(logicalDtypes.T)]": "[2, 8, 1]",
    "[pick([[false, 1], [true, 2]], 3), pick([[false, 1]], 3), pick([0, 1], [1, 2]), pick(0, 1, 3)]": "[2, 3, 2, 3]",
    "[tensorDtypes.X, dtypes.T, present.Y, 3 in shapes.X, shapes.X | length, 4 is even]": "['float32', 'f32', true, true, 3, true]",  # noqa: E501
    "[device.wgslLanguageFeatures.has('none'), device.adapterInfo.subgroupMinSize is number]": "[false, true]",
}


def test_expressions(probe):
    derive = {f"e{i}": code for i, code in enumerate(EXPRESSIONS)}
    kernel = probe("\n".join(f"{{{{ {name} }}}}" for name in derive), derive=derive)
    assert dict(zip(EXPRESSIONS, text_of(kernel).splitlines(), strict=True)) == EXPRESSIONS


def test_an_unknown_name_is_false_in_a_template_and_an_error_in_a_manifest(probe):
    assert text_of(probe("{{ 'yes' if nothing else 'no' }}")) == "no"
    with pytest.raises(kernelry.Error, match="nothing is not defined"):
        text_of(probe(derive={"a": "nothing"}))


def test_inner_constants_win_and_do_not_hide_functions(probe):
    inner = with_pass(constants={"c": "constants.c + 1", "rows": 9}, dispatch={"x": "rows(shapes.X, 0)"})
    variants = [inner[0] | {"constants": {"b": "2", "c": "2"}}]
    kernel = probe("{{ [a, b, c, constants.c, rows] }}", constants={"a": 1, "b": 1, "c": 1}, variants=variants)
    assert text_of(kernel) == "[1, 2, 3, 3, 9]"


def test_outputs_and_what_is_derived_may_need_each_other(probe):
    outputs = [{"role": "Y", "dtype": "T", "shape": ["n", 2]}]
    assert text_of(probe("{{ m }}", outputs=outputs, derive={"n": "numel(shapes.X)", "m": "numel(shapes.Y)"})) == "48"


def test_scalar_arguments(probe):
    args = {
        "n": {"kind": "u32", "semantic": "count", "required": True},
        "k": {"kind": "i32"},
        "gain": {"kind": "f32"},
        "flag": {"kind": "bool"},
        "mode": {"kind": "string", "oneOf": ["a", "b"]},
    }
    kernel = probe("{{ args.values() }}", args=args)
    assert text_of(kernel, n=1, k=-2, gain=0.5, flag=True, mode="b") == "[1, -2, 0.5, true, 'b']"
    for given, message in (({}, "n is missing"), ({"n": -1}, "expected 0 to"), ({"n": 1, "mode": "c"}, "one of")):
        with pytest.raises(kernelry.Error, match=message):
            text_of(kernel, **given)


@pytest.mark.parametrize(
    "constraints",
    [
        {"axis": {"required": True}, "epsilon": {"values": [1e-5], "comparison": "float32"}},
        {"required": ["axis"], "values": {"epsilon": [1e-5]}, "comparison": {"epsilon": "float32"}},
    ],
)
@pytest.mark.parametrize("names", [["axes", "keep_dims"], {"axes": "axes", "keepDims": "keep_dims"}])
def test_attributes(probe, constraints, names):
    fields = {"attributes": {"epsilon": 1e-5}, "attributeNames": names, "attributeConstraints": constraints}
    kernel = probe("{{ attrs.axis }} {{ attrs.axes is defined }} {{ attrs.keepDims or attrs.keep_dims }}", **fields)
    assert text_of(kernel, attrs={"axis": 1, "keep_dims": 7, "epsilon": float(np.float32(1e-5))}) == "1 false 7"
    for attrs, message in (({}, "axis is missing"), ({"epsilon": 1}, "one of"), ({"axs": 1}, "no attribute 'axs'")):
        with pytest.raises(kernelry.Error, match=message):
            text_of(kernel, attrs=attrs)


NINE_BUFFERS = with_pass(bindings=[{"name": f"x{i}", "arg": "X"} for i in range(9)])[0]["passes"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"requires": {"features": ["shader-f16"]}}, "needs the feature shader-f16"),
        ({"requires": {"limits": {"maxComputeWorkgroupStorageSize": 32768}}}, "needs maxComputeWorkgroupStorageSize"),
        ({"requires": {"subgroupMinSize": 256}}, "at least 256"),
        ({"requires": {"subgroupSize": 3}}, "exactly 3"),
        ({"requires": {"subgroupMatrixConfigs": [{"componentType": "f16", "M": 8}]}}, "subgroup matrices"),
        ({"passes": NINE_BUFFERS}, "needs 9 buffers"),
        ({"when": "ranks.X == 2"}, "needs ranks.X == 2"),
        ({"when": ["true", "dim(shapes.X, 7)"]}, "no axis 7"),
        ({"when": "tunables.T == 2", "tunables": {"T": 2}}, "needs tunables.T == 2"),
        ({"demoteWhen": ["false", "true"]}, "demoted"),
        ({"supersededBy": ["second"]}, "superseded by second"),
        ({"priority": -1}, "lower priority"),
    ],
)
def test_why_a_variant_is_passed_over(probe, browser, fields, reason):
    variants = [variant("first", **fields), variant("second"), variant("third")]
    explanation = probe(device=browser, tunables={"T": 1}, variants=variants).explain(x=X)
    assert explanation["variant"] == "second"
    assert reason in explanation["passedOver"]["first"]


def test_a_demoted_variant_supersedes_none_and_serves_last(probe):
    demoted = variant("b", demoteWhen="true", priority=1, tunables={"T": 2}, derive={"d": "tunables.T * 2"})
    assert probe(variants=[variant("a", supersededBy=["b"]), demoted]).explain(x=X)["variant"] == "a"
    assert text_of(probe("{{ d }}", tunables={"T": 1}, variants=[variant("a", when="false"), demoted])) == "4"


def test_a_family_multiplies_its_axes(probe):
    family = variant("{a}_{b}", axes={"a": ["x", "y"], "b": [1, 2]}, derive={"d": "{b} * 10"}, when="{b} == 2")
    kernel = probe("{{ d }}", variants=[], variantFamilies=[family, variant("{n}", cases=[{"n": "@omit"}, {"n": "z"}])])
    assert kernel.variants() == ["x_1", "x_2", "y_1", "y_2", "z"]
    assert text_of(kernel) == "20"


@pytest.mark.parametrize(
    ("dispatch", "grid"),
    [
        ({"x": 2, "y": "ranks.X", "z": 4}, [2, 3, 4]),
        ({"threads": 65, "workgroupSize": 64}, [2, 1, 1]),
        ({"workgroups": 65536}, [65535, 2, 1]),
        ({"gridStride": 2**30, "workgroupSize": 64}, [65535, 1, 1]),
    ],
)
def test_dispatches(probe, browser, dispatch, grid):
    kernel = probe(device=browser, variants=with_pass(dispatch=dispatch))
    assert kernel.explain(x=X)["dispatches"][0]["workgroups"] == grid


@pytest.mark.parametrize("dispatch", [{"workgroups": 0}, {"x": 2, "z": 0}, {"threads": 0, "workgroupSize": 64}])
def test_a_dispatch_without_workgroups_is_left_out(probe, dispatch):
    assert probe(variants=with_pass(dispatch=dispatch)).explain(x=X)["dispatches"] == []


def test_uniforms_lie_as_wgsl_reads_them(probe):
    def uniform(name, *fields):
        members = [dict(zip(("name", "type", "value"), field, strict=True)) for field in fields]
        return {"name": name, "buffer": {"type": "uniform"}, "struct": {"name": name.upper(), "fields": members}}

    bindings = [
        uniform("p", ("a", "i32", -1), ("b", "vec3<u32>", "shapes.X"), ("c", "f32", 5), ("d", "vec2f", [0.5, 6])),
        {"name": "y", "semantic": "Y"},
        uniform("q", ("e", "array<vec4<u32>, 2>", "range(1, 8)")),
    ]
    terms = ["p.a", "p.b.z", "p.c", "p.d.y", "q.e[1].z"]
    body = "".join(f"y[{i}] = f32({term});" for i, term in enumerate(terms))
    shader = "{{ env.wgsl.resourceDeclarations }} @compute @workgroup_size(1) fn main() { " + body + " }"
    assert probe(shader, variants=with_pass(bindings=bindings))(x=X)["Y"].ravel()[:5].tolist() == [-1, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"newField": 1}, "unknown field 'newField'"),
        ({"args": {"x": {"kind": "tensor", "semantic": "Z"}}}, "no port has the role 'Z'"),
        ({"args": {"x": {"kind": "tensor", "semantic": "X", "layout": 1}}}, "unknown field 'layout'"),
        ({"args": {"x": {"kind": "tensor", "semantic": "X", "dtype": "int32"}}}, "cannot be stored as int32"),
        ({"variants": [variant(supersededBy="other")]}, "no variant 'other'"),
        ({"variants": with_pass(bindings="set")}, "bindingSets has no 'set'"),
        ({"variants": with_pass(bindings=[{"name": "x", "arg": "X", "offset": 1}])}, "unknown field 'offset'"),
        ({"variants": with_pass(bindings=[{"name": "x", "arg": "X", "elementType": "$U"}])}, r"'\$U' is neither"),
        ({"variants": with_pass(dispatch={"x": 2**31})}, "maxComputeWorkgroupsPerDimension"),
        ({"variants": [variant(passes=[{"repeat": {"count": 2**40}, "passes": []}])]}, "more than 65536 turns"),
        ({"variantFamilies": [variant(axes={name: list(range(99)) for name in "abcdef"})]}, "at most 1024"),
    ],
)
def test_what_is_wrong_is_named(probe, fields, message):
    with pytest.raises(kernelry.Error, match=message):
        probe(**fields).explain(x=X)
