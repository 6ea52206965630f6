"""An outside shader's workgroup memory starts as zeros and is limited, as the specifications say."""

import json

import numpy as np
import pytest

import kernelry

MANIFEST = {
    "name": "Own",
    "inputs": [{"role": "X", "dtype": "float32"}],
    "outputs": [{"role": "Y", "dtype": "float32", "shape": "shapes.X"}],
    "variants": [
        {"id": "own", "passes": [{"shader": "own.wgsl.jinja", "dispatch": {"workgroups": "numel(shapes.X) // 64"}}]}
    ],
}
X = np.arange(64 * 50, dtype=np.float32)
GROUP = "@builtin(workgroup_id) group: vec3u"
BY_INDEX = f"{GROUP}, @builtin(local_invocation_index) i: u32"


def run(folder, declarations, statements, parameters=BY_INDEX, size="64"):
    shader = f"""{{{{ env.wgsl.resourceDeclarations }}}}
      {declarations}
      @compute @workgroup_size({size}) fn main({parameters}) {{
        {statements}
        Y[group.x * 64u + i] = X[group.x * 64u + i] + f32(old);
      }}"""
    (folder / "manifest.json").write_text(json.dumps(MANIFEST))
    (folder / "own.wgsl.jinja").write_text(shader)
    return kernelry.get_kernel(str(folder), device="webgpu")(x=X)["y"]


@pytest.mark.parametrize(
    ("declarations", "statements"),
    [
        ("var<workgroup> a: array<f32, 200>;", "let old = a[i + 130u]; a[i + 130u] = 5.0;"),
        ("var<workgroup> a: vec2<i32>;", "let old = a.y; workgroupBarrier(); a.y = 5;"),
        ("var<workgroup> a: array<atomic<i32>, 64>;", "let old = atomicAdd(&a[i], 5);"),
        (
            "const N = 3; alias Row = array<vec4<u32>, N << 1u>; var<workgroup> a: array<Row, max(64, i32(N > 2)),>;",
            "let old = a[i][5].w; a[i][5].w = 5u;",
        ),
        (
            "/* /* var<workgroup> b: f32; */ fn main( */ var < workgroup > größe: Outer; // {\n"
            "struct Outer { count: atomic<u32>, @align(16) all: array<Inner, 64> }; struct Inner { m: mat2x2f, }\n"
            "fn swap(i: u32) -> f32 { let old = größe.all[i].m[1].y; größe.all[i].m[1].y = 5.0; return old; }",
            "let old = swap(i);",
        ),
        (
            "fn less(x: u32) -> vec2<bool> { let one = x < 2u; return vec2(one); } var<workgroup> a: array<f32, 64>;",
            "let low = i < 64u; let old = select(9.0, a[i], low || less(i).x); a[i] = 5.0;",
        ),
        ("override n = 64u; var<workgroup> a: array<f32, n>;", "let old = a[i]; a[i] = 5.0;"),
    ],
)
def test_it_starts_as_zeros(tmp_path, declarations, statements):
    np.testing.assert_array_equal(run(tmp_path, declarations, statements), X)


@pytest.mark.parametrize(
    ("parameters", "index"),
    [("@builtin(local_invocation_id) at: vec3u", "at.y * 16u + at.x"), ("ids: Ids", "ids.index")],
)
def test_however_the_invocations_are_numbered(tmp_path, parameters, index):
    declarations = "struct Ids { @builtin(local_invocation_index) index: u32 } var<workgroup> a: array<f32, 128>;"
    statements = f"let i = {index}; let old = a[127u - i]; a[127u - i] = 5.0;"
    np.testing.assert_array_equal(run(tmp_path, declarations, statements, f"{GROUP}, {parameters}", "16, 4"), X)


def test_only_what_is_used_counts_against_the_limit(tmp_path):
    limit = kernelry.Device.shared("webgpu").info["limits"]["maxComputeWorkgroupStorageSize"]
    declarations = f"var<workgroup> a: array<vec4f, {limit // 16}>; var<workgroup> b: f32; fn other() {{ b = 1.0; }}"
    np.testing.assert_array_equal(run(tmp_path, declarations, "let old = a[i].x;"), X)
    with pytest.raises(kernelry.Error, match="maxComputeWorkgroupStorageSize"):
        run(tmp_path, declarations, "let old = a[i].x; other();")
