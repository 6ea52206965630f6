"""InferenceSession as a program uses it."""

import multiprocessing
import pickle
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import kernelry
from graphs import Graph


def embedder():
    """x0 holds the numbers of rows, which are looked up and multiplied."""
    g = Graph()
    rows = g.Gather(g.normal(10, 64), g.input(value=np.int64([[1, 2, 9]]), declared=[1, "length"]))
    return g, g.Relu(g.MatMul(rows, g.normal(64, 512)))


def test_inputs_and_outputs_are_described_and_chosen_by_name(device):
    g, y = embedder()
    session = g.session(y, "Gather0_0", device=device)
    (declared,) = session.get_inputs()
    assert (declared.name, declared.type, declared.shape) == ("x0", "tensor(int64)", [1, "length"])
    assert [(each.name, each.type) for each in session.get_outputs()] == [
        (y, "tensor(float)"),
        ("Gather0_0", "tensor(float)"),
    ]
    assert [array.shape for array in session.run(["Gather0_0", y], {"x0": [[1, 2]]})] == [(1, 2, 64), (1, 2, 512)]
    assert session.run(None, {"x0": np.zeros((1, 0), np.int64)})[0].shape == (1, 0, 512)


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {}, "the input 'x0' is missing"),
        (None, {"X0": np.int64([[1]])}, "no input 'X0' (it has x0); did you mean x0?"),
        (["z"], {"x0": np.int64([[1]])}, "no output 'z'"),
        ("Relu2_0", {"x0": np.int64([[1]])}, "must be a list of names"),
        (None, [np.int64([[1]])], "must be a dict"),
        (None, {"x0": np.int32([[1]])}, "the input 'x0' is int32, but must be int64"),
        (None, {"x0": [[1.5]]}, "the input 'x0' is float64, but must be int64"),
        (None, {"x0": np.int64([[1], [2]])}, "the input 'x0' is [2, 1], but must be [1, 'length']"),
        (None, {"x0": np.int64([1])}, "the input 'x0' is [1], but must be"),
        (None, {"x0": "text"}, "the input 'x0' must be an array"),
        (
            None,
            {"x0": np.int64([[1, 10, 2]])},
            "the node 'n0' (ai.onnx.Gather): indices holds 10, which is out of range",
        ),
        (None, {"x0": np.int64([[1, -(2**40), 2]])}, "indices holds -1099511627776"),
    ],
)
def test_a_bad_run_is_named_and_the_session_goes_on(device, names, feeds, message):
    g, y = embedder()
    session = g.session(y, device=device)
    with pytest.raises(kernelry.Error, match=re.escape(message)):
        session.run(names, feeds)
    np.testing.assert_allclose(session.run(None, g.feeds)[0], g.expected(y)[0], atol=1e-4)


def test_shapes_that_clash_name_the_models_own_node(device):
    g = Graph()
    y = g.Add(g.MatMul(g.input(2, 4, declared=["n", "k"]), g.normal(4, 8)), g.input(2, 8, declared=["m", 8]))
    session = g.session(y, device=device)
    with pytest.raises(kernelry.Error, match=r"'n0' \(ai.onnx.MatMul\): a is \[2, 5\] and b is \[4, 8\]"):
        session.run(None, {**g.feeds, "x0": g.normal(2, 5)})
    with pytest.raises(kernelry.Error, match=r"'n1' \(ai.onnx.Add\): a is \[2, 8\] and b is \[3, 8\]"):
        session.run(None, {**g.feeds, "x1": g.normal(3, 8)})


def test_a_split_into_more_parts_than_the_node_has_outputs():
    g = Graph()
    with pytest.raises(kernelry.Error, match="there are 3 outputs, but 2 are asked for"):
        g.session(*g.Split(g.input(6), [1, 2, 3], outputs=2)).run(None, g.feeds)


def test_a_tensor_too_large_for_memory_is_an_error(device):
    g = Graph()
    session = g.session(g.Neg(g.ConstantOfShape(g.input(value=np.int64([2, 2])))), device=device)
    with pytest.raises(kernelry.Error, match=r"out of memory|maxBufferSize"):
        session.run(None, {"x0": np.int64([1 << 24, 1 << 24])})
    assert session.run(None, g.feeds)[0].shape == (2, 2)


def test_results_are_the_callers_own(device):
    g = Graph()
    x = g.input(200, 200)
    y = g.Neg(x)
    outputs = [y, g.Identity(y), g.Reshape(y, [-1]), x, g.name_of(g.normal(3)), g.Shape(x)]
    for optimize in (True, False):
        session = g.session(*outputs, device=device, optimize=optimize)
        kept = []
        for _ in range(4):
            results = session.run(None, g.feeds)
            for got, expected in zip(results, g.expected(*outputs), strict=True):
                assert (got == expected).all()
                got += 1
            kept.append(results[0][:1])
        assert all((row == 1 - g.feeds[x][:1]).all() for row in kept)


def test_strided_feeds_and_device_tensors(device):
    g = Graph()
    y = g.Softmax(g.Neg(g.input(6, 6)))
    session, x = g.session(y, device=device), g.feeds["x0"]
    for view in (x.T, x[::-1], np.broadcast_to(x[0], (6, 6))):
        g.feeds["x0"] = view
        np.testing.assert_allclose(session.run(None, g.feeds)[0], g.expected(y)[0], atol=1e-6)
        (resident,) = session.run(None, {"x0": device.tensor(view)})
        assert isinstance(resident, kernelry.Tensor)
        np.testing.assert_allclose(resident.numpy(), g.expected(y)[0], atol=1e-6)


def test_threads_get_the_answers_that_one_gets(device):
    g, y = embedder()
    feeds = [{"x0": g.random.integers(0, 10 + (i % 7 == 0), (1, 1 + i % 3))} for i in range(150)]

    def answers(session, mapper):
        def run(feed):
            try:
                return session.run(None, feed)[0].tobytes()
            except kernelry.Error as error:
                return str(error)

        return list(mapper(run, feeds))

    with ThreadPoolExecutor(8) as pool:
        assert answers(g.session(y, device=device), pool.map) == answers(g.session(y, device=device), map)


def test_a_run_releases_the_gil():
    g = Graph()
    x = g.input(1500, 1500)
    session = g.session(g.MatMul(g.MatMul(x, x), x), device=kernelry.Device("cpu", threads=1))
    span = []
    thread = threading.Thread(
        target=lambda: span.extend([time.monotonic(), session.run(None, g.feeds), time.monotonic()])
    )
    ticks = []
    thread.start()
    while thread.is_alive():
        ticks.append(time.monotonic())
        time.sleep(0.001)
    quarter = (span[2] - span[0]) / 4
    assert any(span[0] + quarter < tick < span[2] - quarter for tick in ticks)


def test_a_fork_amid_other_threads_runs_can_use_the_session():
    g, y = embedder()
    session, stop = g.session(y, device=kernelry.Device("cpu", threads=2)), threading.Event()
    expected = session.run(None, g.feeds)[0]

    def keep_planning():
        while not stop.is_set():
            session.run(None, {"x0": np.zeros((1, g.random.integers(1, 900)), np.int64)})

    def in_child():
        session.run(None, {"x0": np.zeros((1, 1000), np.int64)})
        assert (session.run(None, g.feeds)[0] == expected).all()

    thread = threading.Thread(target=keep_planning)
    thread.start()
    try:
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
            child.start()
            child.join(60)
            assert child.exitcode == 0
    finally:
        stop.set()
        thread.join()


def test_a_pickle_loads_the_same_model_with_the_same_options(tmp_path, monkeypatch, device):
    g, y = embedder()
    onnx.save(g.model(y), tmp_path / "m.onnx")
    monkeypatch.chdir(tmp_path)
    sessions = [
        kernelry.InferenceSession("m.onnx", kernelry.Device("cpu", threads=3), optimize=False),
        g.session(y, device=device),
    ]
    monkeypatch.chdir("/")
    for session in sessions:
        copy = pickle.loads(pickle.dumps(session))
        assert (copy.device.info, copy.nodes()) == (session.device.info, session.nodes())
        assert (copy.run(None, g.feeds)[0] == session.run(None, g.feeds)[0]).all()
