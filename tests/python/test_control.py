"""Subgraphs, sequences and optionals. ONNX's node tests cover each operator; these cover how they meet the session."""

import numpy as np
import onnx
import pytest

import kernelry


def session_of(text, device, opset=18, **options):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>\n'
    model = onnx.parser.parse_model(header + text)
    return kernelry.InferenceSession(model.SerializeToString(), device, fallback=False, **options)


BRANCHES = """
g (float[n] x, float[n] unused) => (float[m] y) <float[1] ten = {10}> {
  total = ReduceSum <keepdims = 0> (x)
  zero = Constant <value_float = 0.0> ()
  positive = Greater(total, zero)
  y = If (positive) <
    then_branch = a () => (float[m] r) { r = Mul(late, ten) },
    else_branch = b () => (float[m] r) { late = Neg(x)  r = Concat <axis = 0> (late, x) }>
  late = Abs(x)
}"""


@pytest.mark.parametrize("optimize", [True, False])
def test_a_branch_is_chosen_by_what_the_device_computes(device, optimize):
    session = session_of(BRANCHES, device, optimize=optimize)
    for x, expected in ([[3, -1], [30, 10]], [[-3, 1], [3, -1, -3, 1]], [[2], [20]]):
        assert session.run(None, {"x": x, "unused": x})[0].tolist() == expected
    assert session.nodes()[-1]["op"] == "ai.onnx.If"


def test_the_other_branch_does_not_run(device):
    text = """g (bool c, float[3] x, int64[1] i) => (float[1] y) {
      y = If (c) <then_branch = a () => (r) { r = Gather(x, i) }, else_branch = b () => (r) { r = ReduceMax(x) }> }"""
    session = session_of(text, device)
    assert session.run(None, {"c": False, "x": [1, 5, 2], "i": [7]})[0].tolist() == [5]
    with pytest.raises(kernelry.Error, match=r"ai.onnx.If.*ai.onnx.Gather.*7"):
        session.run(None, {"c": True, "x": [1, 5, 2], "i": [7]})
    assert session.run(None, {"c": True, "x": [1, 5, 2], "i": [2]})[0].tolist() == [2]


HALVING = """
g (float[n] x, int64 most, bool go) => (float[n] last, float[t, n] all) {
  last, all = Loop (most, go, x) <body = b (int64 i, bool c, float[n] v) => (bool again, float[n] half, float[2] kept) {
    two = Constant <value_float = 2.0> ()
    half = Div(v, two)
    top = ReduceMax <keepdims = 0> (half)
    again = Greater(top, two)
    kept = Add(half, x)
  }>
}"""


@pytest.mark.parametrize(("most", "go", "turns"), [(100, True, 5), (3, True, 3), (0, True, 0), (9, False, 0)])
def test_a_loop_ends_by_its_count_or_its_condition(device, most, go, turns):
    x = np.float32([64, 8])
    last, kept = session_of(HALVING, device).run(None, {"x": x, "most": most, "go": go})
    assert last.tolist() == (x / 2**turns).tolist()
    assert kept.shape == (turns, 2)
    assert kept.tolist() == [(x / 2 ** (turn + 1) + x).tolist() for turn in range(turns)]
    assert not np.shares_memory(last, x)


def test_what_a_loop_carries_may_grow_and_inner_graphs_see_all_around_them(device):
    text = """g (float[1] x, int64 n) => (float[m] y) {
      y = Loop (n, "", x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[m] w) {
        d = Identity(c)
        more = Loop (i, "", x) <body = b2 (int64 j, bool c2, float[1] s) => (bool d2, float[1] t) {
          d2 = Identity(c2)
          t = Add(s, x)
        }>
        w = Concat <axis = 0> (v, more)
      }> }"""
    session = session_of(text, device)
    for count in (4, 1, 6):
        assert session.run(None, {"x": [2], "n": count})[0].tolist() == [2, *range(2, 2 * count + 1, 2)]


def test_a_scan_along_any_axis_in_any_direction(device):
    text = """g (float[2] s, float[2, n] a, float[n, 2] b) => (float[2] last, float[2, n] sums) {
      last, sums = Scan (s, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1], scan_output_directions = [1],
        body = b (float[2] t, float[2] p, float[2] q) => (float[2] u, float[2] kept) {
          product = Mul(p, q)
          u = Add(t, product)
          kept = Identity(u)
        }> }"""
    session = session_of(text, device)
    for length in (5, 0, 1):
        a = np.arange(2 * length, dtype=np.float32).reshape(2, length)
        b = a.T + 1
        last, sums = session.run(None, {"s": [1, 2], "a": a, "b": b})
        expected = np.cumsum(a * b[::-1].T, axis=1) + np.float32([[1], [2]])
        np.testing.assert_array_equal(sums, expected[:, ::-1], strict=True)
        assert last.tolist() == (expected[:, -1].tolist() if length else [1, 2])
    with pytest.raises(kernelry.Error, match="the lengths 2 and 3"):
        session.run(None, {"s": [1, 2], "a": np.ones((2, 2), np.float32), "b": np.ones((3, 2), np.float32)})


def test_a_function_passes_its_attributes_into_subgraphs(device):
    text = """g (bool c, float[2] x) => (float[2] y) { y = local.Leak <slope = 0.5> (c, x) }
    <domain: "local", opset_import: ["" : 18]>
    Leak <slope> (c, v) => (w) {
      w = If (c) <then_branch = a () => (r) { r = LeakyRelu <alpha: float = @slope> (v) },
                  else_branch = b () => (r) { r = Identity(v) }> }"""
    session = session_of(text, device)
    assert [session.run(None, {"c": c, "x": [-4, 4]})[0].tolist() for c in (True, False)] == [[-2, 4], [-4, 4]]


SEQUENCES = """
g (seq(float[n]) given, float[n] x) => (seq(float[n]) longer, seq(float[n]) other, int64 length) {
  y = Neg(x)
  longer = SequenceInsert(given, y)
  other = SequenceInsert(given, x)
  length = SequenceLength(given)
}"""


def test_sequences_are_lists_and_share_nothing(device):
    session = session_of(SEQUENCES, device)
    assert [each.type for each in session.get_inputs()] == ["seq(tensor(float))", "tensor(float)"]
    for given in ([], [[1], [2, 3]]):
        longer, other, length = session.run(None, {"given": given, "x": [7]})
        assert [item.tolist() for item in longer] == [*given, [-7]]
        assert [item.tolist() for item in other] == [*given, [7]]
        assert length == len(given)
    first = np.float32([1])
    longer, other, _ = session.run(None, {"given": [first], "x": first})
    assert not np.shares_memory(longer[0], first) and not np.shares_memory(longer[0], other[0])
    longer, _, _ = session.run(None, {"given": [device.tensor(first)], "x": first})
    assert [item.numpy().tolist() for item in longer] == [[1], [-1]]


def test_an_optional_may_be_none_or_left_out(device):
    text = """g (optional(float[1]) maybe) => (float[1] y, optional(float[1]) same) {
      has = OptionalHasElement(maybe)
      same = Identity(maybe)
      y = If (has) <then_branch = a () => (r) { v = OptionalGetElement(maybe)  r = Neg(v) },
                    else_branch = b () => (r) { r = Constant <value_floats = [9.0]> () }> }"""
    session = session_of(text, device)
    assert [each.tolist() for each in session.run(None, {"maybe": [2]})] == [[-2], [2]]
    for feeds in ({}, {"maybe": None}):
        y, same = session.run(None, feeds)
        assert (y.tolist(), same) == ([9], None)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"given": np.float32([1]), "x": [1]}, "'given' must be a sequence"),
        ({"given": None, "x": [1]}, "'given' must be a sequence"),
        ({"given": [np.float32([1]), np.int32([1])], "x": [1]}, "'given'.*int32"),
        ({"given": [np.float32([[1]])], "x": [1]}, "'given'"),
    ],
)
def test_wrong_sequences_are_refused(feeds, message):
    with pytest.raises(kernelry.Error, match=message):
        session_of(SEQUENCES, "cpu").run(None, feeds)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = If (c) <then_branch = a () => (r) { r = Neg(x) }>", "else_branch"),
        ("y = If (x) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>", "cond is float32"),
        ("y = If (c) <then_branch = a () => (x) {}, else_branch = b () => (c) {}>", "else_branch is bool"),
        ("y = If (c) <then_branch = a () => (x) {}, else_branch = b () => (z) {}>", "'z', which nothing defines"),
        ("y = If (c) <then_branch = a () => (x) {}, else_branch = b () => (y) {}>", "cycle"),
        ("y = If (c) <then_branch = a () => (x) {}, else_branch = b () => (r) { r = Riddle(x) }>", "ai.onnx.Riddle"),
        ('y = Loop ("", c, x) <body = b (i, d) => (d, x) {}>', "body has 2 inputs, but must have 3"),
        ("s = SequenceConstruct(x)  y = Neg(s)", "'s' is a sequence"),
        ("y = StringNormalizer(x)", "out of scope: strings"),
    ],
)
def test_wrong_graphs_are_refused(nodes, message):
    with pytest.raises(kernelry.Error, match=message):
        session_of(f"g (bool c, float[2] x) => (float[2] y) {{ {nodes} }}", "cpu")


def test_subgraphs_nest_only_so_deep():
    def nested(depth):
        nodes = "y0 = Neg(x)"
        for i in range(depth):
            nodes = f"y{i + 1} = If (c) <then_branch = a () => (y{i}) {{ {nodes} }}, else_branch = b () => (x) {{}}>"
        return session_of(f"g (bool c, float[1] x) => (float[1] y{depth}) {{ {nodes} }}", "cpu")

    assert nested(16).run(None, {"c": True, "x": [1]})[0].tolist() == [-1]
    with pytest.raises(kernelry.Error, match="16 deep"):
        nested(17)


def test_a_model_whose_steps_change_cannot_be_profiled():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]> g (float[2] x) => (y) {
      draw = RandomUniform <shape = [1]> ()  half = Constant <value_float = 0.5> ()  heads = Less(draw, half)
      y = If(heads) <then_branch = a () => (p) { p = Neg(x) },
                     else_branch = b () => (r) { q = Neg(x)  r = Abs(q) }> }""")
    with pytest.raises(kernelry.Error, match="other steps from run to run"):
        kernelry.InferenceSession(model.SerializeToString(), "cpu").profile({"x": np.ones(2, np.float32)}, 5)
