"""The build compiles a folder's files as one, where a private function would quietly overload another's namesake."""

import re
from collections import defaultdict

from support import ROOT

DEFINITION = re.compile(r"^(?!using|return|template|static_assert)[\w:\[][^=(;{\n]*[ *&](\w+)\(", re.MULTILINE)


def test_no_two_files_of_a_folder_have_a_function_of_one_name():
    headers = [path for top in ("include", "src/core") for path in (ROOT / top).rglob("*.h")]
    common = {name for path in headers for name in DEFINITION.findall(path.read_text())}
    owners = defaultdict(set)
    private = set()
    for top in ("src", "kernels", "cli", "python", "js/core", "tests/cpp"):
        for path in (ROOT / top).rglob("*.cpp"):
            text = path.read_text()
            if "hwy/foreach_target.h" in text:
                continue
            unit = path.relative_to(ROOT).parts[:2] if top == "kernels" else path.parent.relative_to(ROOT).parts
            for name in DEFINITION.findall(text):
                owners[unit, name] |= {path.name} | ({"a common header"} if name in common else set())
            for part in re.findall(r"^namespace \{$(.*?)^\}  // namespace$", text, re.MULTILINE | re.DOTALL):
                private |= {(unit, name) for name in DEFINITION.findall(part)}
    assert len(private) > 100
    assert {key: owners[key] for key in private if len(owners[key]) > 1} == {}
