"""Our template language against Python's Jinja2."""

import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelry import _core

NAMES = {"n": 7, "word": "tile", "xs": [3, 1, 2], "d": {"a": 1, "b": {"c": [5]}}}
LIBRARY = "{% macro twice(x) %}{{ x }}{{ x }}{{ n }}{% endmacro %}library {{ word }}\n"

TEMPLATES = [
    "{{ 1 + 2 * 3 - 4 }} {{ 7 // 2 }} {{ -7 // 2 }} {{ 2 ** 3 ** 2 }} {{ 7 / 2 }} {{ 1.5e3 }} {{ 0x10 }}",
    "{{ 'a' ~ 1 ~ \"b\\n\" }} {{ 'ab' * 2 }} {{ [1] + [2] }} {{ (1 + 2) * 3 }} {{ 0 or 'x' }} {{ 1 and [] }}",
    "{{ -n | abs }} {{ none }}",
    "{{ 'y' if 1 < n <= 7 else 'n' }}{{ 'y' if 2 not in xs }}{{ 'y' if 'il' in word and not 'z' in d }}",
    "{{ xs[-1] }} {{ xs[1:] }} {{ xs[::-1] }} {{ word[:-1] }} {{ d.b.c[0] }} {{ d['a'] }} {{ xs[9] }}|{{ xs[-9:9:2] }}",
    "{{ xs | length }} {{ xs | sort | join('-') }} {{ xs | sum }} {{ xs | max }} {{ xs | min }} {{ xs | first }}",
    "{{ xs | last }} {{ xs | reverse | list }} {{ 3.9 | int }} {{ 3 | float }} {{ ' A ' | trim | lower }}",
    "{{ q | default(4) }} {{ word | replace('il', 'ub') }} {{ 'a\\n\\nb' | indent(2) }} {{ 1 | string + '2' }}",
    "{% for t in [q is defined, n is odd, n is even, 8 is divisibleby 4, word is string, n is not none, d is mapping,"
    " n is number, n is integer, true is boolean, q is undefined] %}{{ 1 if t else 0 }}{% endfor %}",
    "{% if n < 3 %}a{% elif n < 9 %}b{% else %}c{% endif %}{% if q %}d{% endif %}",
    "{% for x in xs if x > 1 %}{{ loop.index }}/{{ loop.length }}:{{ x }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }} {% endfor %}{% for x in [] %}a{% else %}none{% endfor %}",
    "{{ d.keys() | list }} {{ d.values() | first }} {{ range(9, 0, -4) | list }} {{ {'a': {'b': 1}}.a }}",
    "{% set s = namespace(t=0) %}{% set u = 0 %}{% for x in xs %}{% set s.t = s.t + x %}{% set u = x %}{% endfor %}"
    "{{ s.t }} {{ u }}{% set block %} <{{ n }}> {% endset %}{{ block }}",
    "{% macro m(a, b=a + 1, c='z') %}({{ a }}{{ b }}{{ c }}){% endmacro %}{{ m(1) }}{{ m(1, c=2) }}{{ m(b=0, a=5) }}",
    "{% include 'library' %}{% from 'library' import twice with context %}{{ twice('x') }}",
    "fn f() {\r\n  {% for x in xs %}\r\n  a{{ x }}; {# why #}\r\n  {% endfor %}\r\n}\r\n",
]


def assert_same(source):
    files = {"main": source, "library": LIBRARY}
    theirs = jinja2.Environment(loader=jinja2.DictLoader(files), trim_blocks=True, lstrip_blocks=True)
    assert _core.render("main", files, NAMES) == theirs.get_template("main").render(NAMES)


@pytest.mark.parametrize("source", TEMPLATES)
def test_language(source):
    assert_same(source)


TAGS = [
    f"{{{opener}{left} {body} {right}{closer}}}"
    for opener, body, closer in [("{", "n", "}"), ("%", "set z = 1", "%"), ("#", "note", "#")]
    for left in ("", "-")
    for right in ("", "-")
]


@given(st.lists(st.sampled_from([*TAGS, "\n", "\n", "  ", "\t", "x", "} "]), max_size=12))
def test_whitespace(parts):
    assert_same("".join(parts))
