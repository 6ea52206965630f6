"""The GELUs and QuickGelu, spelled out."""

import itertools

import numpy as np
import pytest

import kernelry
from graphs import Graph, operators

ROOT2 = float(np.sqrt(2))


def half_gate(g, x, gate, order=0, flip=False, half=0.5, one=1.0):
    def either(op, a, b):
        return op(b, a) if flip else op(a, b)

    factors = [x, half, either(g.Add, gate, one)]
    last = factors.pop(order)
    return either(g.Mul, either(g.Mul, *factors), last)


def gelu(g, x, divisor=ROOT2, **options):
    return half_gate(g, x, g.Erf(g.Div(x, divisor)), **options)


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
@pytest.mark.parametrize(("order", "flip"), list(itertools.product(range(3), (False, True))))
@pytest.mark.parametrize(("op", "constant"), [("Div", ROOT2), ("Div", 1.41421), ("Mul", 1 / ROOT2), ("Mul", 0.707107)])
def test_gelu_changes_no_bit(isa, order, flip, op, constant):
    g = Graph()
    sizes = np.concatenate([np.geomspace(1.1e-37, 0.9e38, 3000), np.linspace(0, 7, 20001)])
    x = g.input(value=np.float32([sizes, -sizes]))
    scaled = g.Mul(constant, x) if op == "Mul" and flip else getattr(g, op)(x, constant)
    y = half_gate(g, x, g.Erf(scaled), order, flip)
    fused, plain = (g.session(y, device=kernelry.Device("cpu", isa=isa), optimize=on) for on in (True, False))
    assert [node["op"] for node in fused.nodes()] == ["com.microsoft.Gelu"]
    assert len(plain.nodes()) == 5
    assert fused.run(None, g.feeds)[0].tobytes() == plain.run(None, g.feeds)[0].tobytes()


def test_gelu_changes_no_bit_in_an_epilogue():
    g = Graph()
    y = gelu(g, g.Add(g.MatMul(g.input(37, 600), g.normal(600, 75) / 9), g.normal(75)))
    fused, plain = g.session(y), g.session(y, optimize=False)
    assert operators(fused.nodes()) == ["FusedMatMul"]
    assert fused.run(None, g.feeds)[0].tobytes() == plain.run(None, g.feeds)[0].tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gelu_on_each_device(device, dtype):
    g = Graph(dtype)
    assert g.checked(gelu(g, g.input(3, 50)), device=device) == ["Gelu"]


@pytest.mark.parametrize(
    "options",
    [{"divisor": 1.4}, {"half": 0.51}, {"one": 1.5}, {"half": np.float32([[0.5], [0.5]])}, {"one": np.float32([[1]])}],
    ids=["divisor", "half", "one", "enlarging", "higher rank"],
)
def test_gelu_leaves_look_alikes(options):
    g = Graph()
    assert "Erf" in g.checked(gelu(g, g.input(5), **options))


def test_gelu_leaves_another_argument_and_a_reciprocal():
    g = Graph()
    x = g.input(5)
    assert "Gelu" not in g.checked(
        half_gate(g, x, g.Erf(g.Div(g.input(5), ROOT2))), half_gate(g, x, g.Erf(g.Div(ROOT2, x)))
    )


@pytest.mark.parametrize("inner", range(4))
@pytest.mark.parametrize("as_output", [False, True])
def test_gelu_leaves_an_intermediate_that_is_needed(inner, as_output):
    g = Graph()
    y = gelu(g, g.input(5))
    needed = g.nodes[inner].output[0]
    assert "Gelu" not in g.checked(y, needed if as_output else g.Neg(needed))


def test_a_constant_of_higher_rank_is_noticed_when_the_rank_was_not_known(device):
    g = Graph()
    y = gelu(g, g.input(5), one=np.float32([[1]]))
    g.inputs[0].type.tensor_type.ClearField("shape")
    session = g.session(y, device=device)
    for shape, kernels in (((5,), 5), ((2, 5), 1)):
        g.feeds["x0"] = g.normal(*shape)
        np.testing.assert_allclose(session.run(None, g.feeds)[0], g.expected(y)[0], atol=1e-5, strict=False)
        assert session.run(None, g.feeds)[0].ndim == 2
        assert len(session.profile(g.feeds)) == kernels


CUBICS = {
    "pow": lambda g, x, c: g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), c)), 0.7978845608028654),
    "products": lambda g, x, c: g.Mul(0.7978845608028654, g.Add(g.Mul(c, g.Mul(x, g.Mul(x, x))), x)),
    "factored": lambda g, x, c: g.Mul(g.Mul(x, 0.7978845608028654), g.Add(1.0, g.Mul(g.Mul(c, x), x))),
}


@pytest.mark.parametrize("cubic", CUBICS.values(), ids=CUBICS)
@pytest.mark.parametrize(("coefficient", "fires"), [(0.044715, True), (0.045, False)])
def test_tanh_gelu(device, cubic, coefficient, fires):
    g = Graph()
    x = g.input(3, 50)
    ops = g.checked(half_gate(g, x, g.Tanh(cubic(g, x, coefficient))), device=device)
    assert ops == ["FastGelu"] if fires else "Tanh" in ops


def test_tanh_gelu_leaves_a_cube_that_is_needed():
    g = Graph()
    x = g.input(5)
    assert "Tanh" in g.checked(half_gate(g, x, g.Tanh(CUBICS["pow"](g, x, 0.044715))), g.nodes[0].output[0])


@pytest.mark.parametrize("alpha", [None, 1.702, -3.0])
def test_quick_gelu_and_silu(device, alpha):
    g = Graph()
    x = g.input(3, 50)
    assert g.checked(g.Mul(g.Sigmoid(g.Mul(alpha, x) if alpha else x), x), device=device) == ["QuickGelu"]


def test_a_gated_silu_is_one_node_unless_its_gate_is_needed(device):
    g = Graph()
    x, up = g.input(3, 50), g.input(50)
    gate = g.Mul(x, g.Sigmoid(x))
    assert g.checked(g.Mul(up, gate), device=device) == ["GatedSwish"]
    assert g.checked(g.Mul(gate, up), gate, device=device) == ["QuickGelu", "Mul"]


def test_quick_gelu_leaves_look_alikes():
    g = Graph()
    x = g.input(5)
    gate = g.Sigmoid(x)
    others = [g.Mul(x, g.Sigmoid(g.input(5))), g.Mul(x, g.Sigmoid(g.Mul(x, g.normal(5)))), g.Mul(x, gate), gate]
    assert "QuickGelu" not in g.checked(*others)


@pytest.mark.filterwarnings("ignore::kernelry.FallbackWarning")
def test_float64_keeps_its_precision(device):
    g = Graph(np.float64)
    x = g.input(value=np.float64([-1, 0, 1]))
    (y,) = g.session(g.Mul(x, g.Sigmoid(g.Mul(x, 1.702))), device=device).run(None, g.feeds)
    np.testing.assert_allclose(y, [-1 / (1 + np.exp(1.702)), 0, 1 / (1 + np.exp(-1.702))], rtol=1e-14)


def test_float64_is_not_fused_with_float32s_constants():
    g = Graph(np.float64)
    x = g.input(50)
    assert "Tanh" in g.checked(half_gate(g, x, g.Tanh(CUBICS["pow"](g, x, float(np.float32(0.044715))))))
