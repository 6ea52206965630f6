"""The manifests beside ONNX's schemas, and beside ONNX Runtime's for its own domain."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx.defs
import pytest
from onnx import helper
from onnxruntime.capi import _pybind_state as contrib

import kernelry

SHOWN = subprocess.run(
    [Path(kernelry.__file__).parent / "bin/kernelry", "show", "--json"], capture_output=True, check=True
)
MANIFESTS = {f"{each.get('domain', 'ai.onnx')}.{each['name']}": each for each in json.loads(SHOWN.stdout)}

VERSIONS = defaultdict(list)
for each in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
    if each.domain == "":
        VERSIONS[f"ai.onnx.{each.name}"].append(each)
CONTRIB = {f"{each.domain}.{each.name}": each for each in contrib.get_all_operator_schema() if each.domain}

OUT_OF_SCOPE = {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"}
FLOATS = {"float16", "bfloat16", "float32", "float64"}
SIGNED, UNSIGNED = ({f"{sign}int{bits}" for bits in (8, 16, 32, 64)} for sign in ("", "u"))
SETS = {"floats": FLOATS, "signed": SIGNED, "unsigned": UNSIGNED, "numbers": FLOATS | SIGNED | UNSIGNED}
SETS["all"] = SETS["numbers"] | {"bool"}

# Where a manifest departs from its schema.
DEPARTURES = {
    "ai.onnx.Attention": [
        *(f"{name} lacks ['float64']" for name in "QKV"),
        f"attn_mask lacks {sorted({'float64', *SIGNED, *UNSIGNED})}",
        *(f"past_{name} lacks ['float64']" for name in ("key", "value")),
    ],
    "ai.onnx.RNN": ["activations is [] by default, not ['Tanh' 'Tanh']"],  # which [] stands for
    "ai.onnx.Scan": ["directions of version 8 is missing"],  # that version is restated when a model loads
    "ai.onnx.Split": ["outputs is called y"],
    "ai.onnx.SplitToSequence": ["output_sequence is Single"],  # a call gets the pieces
}


def our_types(manifest, port):
    given = manifest.get("typeConstraints", {}).get(port["dtype"], port["dtype"])
    return set().union(*(SETS.get(name, {name}) for name in ([given] if isinstance(given, str) else given)))


def their_types(formal):
    names = {text.removeprefix("tensor(").removesuffix(")") for text in formal.types}
    return {{"float": "float32", "double": "float64"}.get(name, name) for name in names} & SETS["all"]


def port_faults(manifest, schema):
    for kind, formals in (("inputs", schema.inputs), ("outputs", schema.outputs)):
        ports = manifest[kind]
        for i, formal in enumerate(formals):
            option = formal.option.name
            if i >= len(ports):
                yield f"{formal.name} is missing"
            elif (option == "Variadic") != ("variadic" in ports[i]):
                yield f"{formal.name} is {option}"
            elif kind == "inputs" and option == "Optional" and not ports[i].get("optional"):
                yield f"{formal.name} is optional"
            elif formal.name not in (ports[i]["role"], ports[i].get("key")):
                yield f"{formal.name} is called {ports[i]['role']}"


def attribute_faults(manifest, schemas):
    """Inputs that were once attributes are still taken as such."""
    known = {*manifest.get("attributes", {}), *(port["role"] for port in manifest["inputs"])}
    known |= {name.lower() for name in known}
    for schema in schemas:
        yield from (f"{name} of version {schema.since_version} is missing" for name in set(schema.attributes) - known)


def default_faults(manifest, schema):
    """A manifest's null stands for a default that depends on the opset or on the inputs."""
    for name, attribute in schema.attributes.items():
        ours = manifest.get("attributes", {}).get(name)
        if ours is None or not attribute.default_value.type:
            continue
        theirs = helper.get_attribute_value(attribute.default_value)
        theirs = np.char.decode(theirs) if np.asarray(theirs).dtype.kind == "S" else theirs
        if not np.array_equal(np.float32(ours) if isinstance(theirs, float) else ours, theirs):
            yield f"{name} is {ours} by default, not {theirs}"


def test_every_operator_of_onnx_has_a_package():
    assert {name.removeprefix("ai.onnx.") for name in VERSIONS.keys() - MANIFESTS.keys()} == OUT_OF_SCOPE


@pytest.mark.parametrize("name", sorted(VERSIONS.keys() & MANIFESTS.keys()))
def test_a_manifest_follows_onnx(name):
    manifest, versions = MANIFESTS[name], VERSIONS[name]
    newest = [schema for schema in versions if not schema.deprecated][-1]
    oldest = max((schema.since_version for schema in versions if schema.since_version <= 7), default=0)
    faults = [
        *port_faults(manifest, newest),
        *attribute_faults(manifest, [schema for schema in versions if schema.since_version >= oldest]),
        *default_faults(manifest, newest),
    ]
    for port, formal in zip(manifest["inputs"], newest.inputs, strict=False):
        if missing := their_types(formal) - our_types(manifest, port):
            faults.append(f"{formal.name} lacks {sorted(missing)}")
    assert faults == DEPARTURES.get(name, [])
    assert manifest["sinceVersion"] <= max(versions[0].since_version, 7)


@pytest.mark.parametrize("name", sorted(CONTRIB.keys() & MANIFESTS.keys()))
def test_a_manifest_follows_onnx_runtime(name):
    manifest, schema = MANIFESTS[name], CONTRIB[name]
    assert [*port_faults(manifest, schema), *attribute_faults(manifest, [schema])] == DEPARTURES.get(name, [])
