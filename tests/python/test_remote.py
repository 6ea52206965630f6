"""Packages from a URL and from the Hub, with huggingface_hub and without."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import kernelry
from graphs import Graph
from hub import Hub, files_of, published
from support import cli

REPOSITORY = "webgpu-kernels/com.example.Scale"
SCALE = files_of("Scale")


def scaled_by(alpha, **changes):
    manifest = json.loads(SCALE["manifest.json"]) | {"attributes": {"alpha": alpha}} | changes
    return published(SCALE | {"manifest.json": json.dumps(manifest).encode()})


def factor_of(name=REPOSITORY, **options):
    return kernelry.get_kernel(name, device="webgpu", **options)(x=np.float32([1]))["y"][0]


def refused(message, name=REPOSITORY, **options):
    with pytest.raises(kernelry.Error, match=message):
        factor_of(name, **options)


@pytest.fixture(params=["library", "no library", "bare mirror"])
def any_hub(request, hub, monkeypatch):
    hub.has_headers = request.param != "bare mirror"
    if request.param == "no library":
        monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    return hub


def test_a_version_follows_its_branch_and_a_revision_stays(any_hub):
    first = any_hub.publish(REPOSITORY, "v1", scaled_by(3))
    any_hub.publish(REPOSITORY, "v2", scaled_by(5))
    assert (factor_of(version=1), factor_of(version=2)) == (3, 5)
    any_hub.publish(REPOSITORY, "v1", scaled_by(4))
    assert factor_of(version=1) == 4
    assert factor_of(version=2, revision=first.upper()) == 3
    any_hub.requests.clear()
    assert factor_of(revision=first) == 3
    assert any_hub.requests == []
    refused("there is no version 7 on the Hub", version=7)
    refused("there is no revision 0{40}", revision="0" * 40)


@pytest.mark.parametrize("name", ["scale.wgsl.jinja", "manifest.json", "metadata.json"])
def test_the_library_does_the_fetching_and_its_damaged_copies_are_replaced(hub, tmp_path, name):
    commit = hub.publish(REPOSITORY, "v1", scaled_by(3))
    assert factor_of(version=1) == 3
    (copy,) = (tmp_path / "hf/hub").glob(f"kernels--*/snapshots/{commit}/build/webgpu/{name}")
    copy.write_text("damaged")
    for path in (tmp_path / "cache/packages").iterdir():
        path.unlink()
    assert factor_of(version=1) == 3


def test_a_built_in_name_is_fetched_only_on_demand(any_hub):
    name = "ai.onnx.Neg"
    commit = any_hub.publish(f"webgpu-kernels/{name}", "v1", scaled_by(3, domain="ai.onnx", name="Neg"))
    assert factor_of(f"webgpu-kernels/{name}", version=1) == -1
    refused("no version 2", name, version=2)
    assert any_hub.requests == []
    assert factor_of(name, version=1, source="hub") == factor_of(name, revision=commit, expected_op_id=name) == 3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("other/Scale", {"version": 1}, "trust_remote_code=True"),
        ("webgpu-kernels-2/Scale", {"version": 1}, "trust_remote_code=True"),
        ("{url}/scale", {}, "trust_remote_code=True"),
        ("webgpu-kernels/../other", {"version": 1, "source": "hub"}, "not the name of a repository"),
        (REPOSITORY, {}, "needs a version or a revision"),
        (REPOSITORY, {"revision": "main"}, "40 hexadecimal digits"),
        (REPOSITORY, {"version": 1, "source": "web"}, "source is 'web'"),
        (REPOSITORY, {"version": 1, "token": "a\nb"}, "the token must be"),
        ("{url}/scale", {"revision": "0" * 40}, "not for URLs"),
    ],
)
def test_a_wrong_request_never_reaches_the_network(hub, name, options, message):
    refused(message, name.format(url=hub.url), **options)
    assert hub.requests == []


def test_a_url_is_that_of_the_root_or_of_the_files(hub):
    hub.put("/a/build/webgpu", scaled_by(3))
    hub.put("/b", scaled_by(4))
    for path, factor in (("/a", 3), ("/a/build/webgpu/", 3), ("/b", 4)):
        assert factor_of(hub.url + path, version=1, trust_remote_code=True) == factor
    refused("there is no package at", hub.url + "/c", trust_remote_code=True)
    refused("no version 2", hub.url + "/a", version=2, trust_remote_code=True)
    refused("is com.example.Scale, but a.B was expected", hub.url + "/a", trust_remote_code=True, expected_op_id="a.B")


def test_the_token_goes_to_the_hub_alone(any_hub):
    other = Hub()
    any_hub.publish(REPOSITORY, "v1", scaled_by(3))
    other.files = any_hub.files
    any_hub.redirect = other.url
    try:
        assert factor_of(version=1, token="secret") == 3
        assert factor_of(other.put("/scale", scaled_by(4)), token="secret", trust_remote_code=True) == 4
    finally:
        other.close()
    assert {token for _, token in any_hub.requests} == {"Bearer secret"}
    assert {token for _, token in other.requests} == {None}


def test_the_cache_serves_offline_and_when_the_server_is_gone(any_hub, monkeypatch):
    any_hub.publish(REPOSITORY, "v1", scaled_by(3))
    factor_of(version=1)
    any_hub.requests.clear()
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        assert factor_of(version=1) == 3
        refused("HF_HUB_OFFLINE is set", version=2)
    assert any_hub.requests == []
    any_hub.close()
    assert factor_of(version=1) == 3


def test_a_damaged_cache_is_fetched_again(hub, tmp_path):
    commit = hub.publish(REPOSITORY, "v1", scaled_by(3))
    factor_of(revision=commit)
    (path,) = (tmp_path / "cache/packages").iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:-9], whole[: len(whole) // 2], whole.replace(b'"alpha": 3', b'"alpha": 4')):
        path.write_bytes(damaged)
        assert factor_of(revision=commit) == 3
        assert path.read_bytes() == whole


def test_processes_share_the_cache(hub, tmp_path):
    url = hub.put("/scale", scaled_by(3))
    code = f"import kernelry; kernelry.get_kernel({url!r}, device='cpu', trust_remote_code=True)"
    children = [subprocess.Popen([sys.executable, "-W", "error", "-c", code]) for _ in range(4)]
    assert [child.wait() for child in children] == [0] * 4
    assert len(list((tmp_path / "cache/packages").iterdir())) == 1
    hub.close()
    assert factor_of(url, trust_remote_code=True) == 3


def with_shader(text):
    return published(SCALE | {"scale.wgsl.jinja": text.encode()})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (scaled_by(3) | {"index.wgsl.jinja": b"other"}, "index.wgsl.jinja has changed"),
        ({k: v for k, v in scaled_by(3).items() if "index" not in k}, "index.wgsl.jinja is listed, but missing"),
        (SCALE, "no metadata.json"),
        (SCALE | {"metadata.json": b"<html>"}, "metadata.json: "),
        (published(SCALE | {"../up.jinja": b""}), "'../up.jinja' leaves the package"),
        (published(SCALE | {"/etc/x": b""}), "'/etc/x' leaves the package"),
        (published(SCALE | {"big.jinja": bytes(5 << 20)}), "big.jinja has more than 4194304 bytes"),
        (published(SCALE, webgpu={"manifestSpec": "2.0"}), 'manifestSpec is "2.0"'),
        (with_shader("{% include '../x.jinja' %}"), "'../x.jinja' leaves the package"),
        (with_shader("{% include 'scale.wgsl.jinja' %}"), "nest more than 64 deep"),
        (with_shader("{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}"), "steps"),
        (with_shader("{% set x = range(999999) %}{% for i in x[:9999] %}{{ x | sum }}{% endfor %}"), "more than"),
        (with_shader("{% set x = 1 %}" + "{% set x = [x, x] %}" * 60 + "{{ x == x }}"), "handle more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_package_is_refused_by_name(hub, files, message):
    refused(re.escape(message), hub.put("/scale", files), trust_remote_code=True)


def test_a_failed_download_leaves_nothing_behind(hub, tmp_path):
    url = hub.put("/scale", scaled_by(3))
    hub.cut = "scale.wgsl.jinja"
    refused("scale.wgsl.jinja was cut short", url, trust_remote_code=True, verify_hashes=False)
    hub.status = 401
    refused("answers 401.*token", url, trust_remote_code=True)
    assert not (tmp_path / "cache").exists()


def test_unverified_files_load_and_never_pass_for_verified_ones(hub):
    url = hub.put("/changed", scaled_by(3) | {"manifest.json": scaled_by(4)["manifest.json"]})
    assert factor_of(url, trust_remote_code=True, verify_hashes=False) == 4
    refused("manifest.json has changed", url, trust_remote_code=True)
    assert factor_of(hub.put("/bare", SCALE), trust_remote_code=True, verify_hashes=False) == 2


def test_a_packed_package_runs_in_a_model_after_the_server_is_gone(hub, tmp_path, device):
    cli("new", "com.example.Softsign", tmp_path / "source")
    cli("pack", tmp_path / "source", tmp_path / "packed")
    root = tmp_path / "packed/build/webgpu"
    files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.*")}
    hub.publish("me/softsign", "v1", files)
    kernel = kernelry.get_kernel("me/softsign", 1, "cpu", trust_remote_code=True)
    hub.close()
    g = Graph()
    y = g.Softsign(g.input(value=np.float32([3])), domain="com.example")
    session = pickle.loads(pickle.dumps(g.session(y, device=device, packages=[kernel])))
    assert session.run(None, g.feeds)[0] == [0.75]
