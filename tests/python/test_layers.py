"""The layers of docs/architecture.md, whose table is the rule."""

import re

from support import ROOT

INCLUDE = re.compile(r'^#include "([a-z_]+)/', re.MULTILINE)


def sources(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".h", ".cpp")]


def rows_of_the_table():
    section = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].partition("| Family |")[0]
    return [re.findall(r"`(\w+)`", cell) for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)]


def test_a_folder_uses_only_those_above_it():
    rows = rows_of_the_table()
    assert sorted(name for row in rows for name in row) == sorted(path.name for path in (ROOT / "src").iterdir())
    above = {"kernelry"}
    for row in rows:
        for name in row:
            for path in sources(ROOT / "src" / name):
                assert set(INCLUDE.findall(path.read_text())) <= above | {name}, path
        above |= set(row)


def test_public_headers_stand_alone():
    for path in sources(ROOT / "include"):
        assert set(INCLUDE.findall(path.read_text())) <= {"kernelry"}, path


def test_kernels_know_no_gpu_and_no_model():
    for path in sources(ROOT / "kernels"):
        assert not set(INCLUDE.findall(path.read_text())) & {"webgpu", "runtime", "graph", "generate", "tune"}, path


def test_only_the_graph_names_operators():
    operator = re.compile(r'"(ai\.onnx|com\.microsoft)\.(?!Identity")[A-Z]')
    for path in sources(ROOT / "src"):
        code = re.sub("//.*", "", path.read_text())
        assert "graph" in path.relative_to(ROOT).parts or not operator.search(code), path
