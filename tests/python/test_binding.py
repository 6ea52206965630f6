"""A session's outputs in memory that the caller gives."""

import numpy as np
import pytest

import kernelry
from graphs import Graph

X = np.float32([[1, 2, 3], [4, 5, 6]])


def test_outputs_are_written_named_or_not_and_the_rest_come_to_the_host(device):
    g = Graph()
    x = g.input(value=X)
    outputs = [g.Neg(x), g.Transpose(x), g.Shape(x), g.Abs(x)]
    session = g.session(*outputs, device=device)
    bind = dict(
        zip(
            outputs, [device.tensor(0 * X), np.zeros((3, 2), np.float32), device.tensor(np.int64([0, 0]))], strict=False
        )
    )
    negated, absolute = session.run([outputs[0], outputs[3]], {x: device.tensor(X)}, bind=bind)
    assert negated is bind[outputs[0]]
    assert isinstance(absolute, np.ndarray)
    assert [np.asarray(one).tolist() for one in bind.values()] == [(-X).tolist(), X.T.tolist(), [2, 3]]


@pytest.mark.parametrize("on_device", [True, False])
def test_an_output_may_replace_a_feed_that_is_still_needed(device, on_device):
    g = Graph()
    a, b = g.input(value=X), g.input(value=10 * X)
    first = g.Add(a, b)
    later = g.Mul(first, a)
    session = g.session(first, later, a, b, device=device)
    feeds = {name: device.tensor(x) if on_device else x.copy() for name, x in g.feeds.items()}
    results = session.run([later], feeds, bind={first: feeds[a]})
    np.testing.assert_array_equal(results[0], 11 * X * X)
    np.testing.assert_array_equal(feeds[a], 11 * X)
    session.run([a], feeds, bind={a: feeds[b], b: feeds[a]})
    np.testing.assert_array_equal([np.asarray(feeds[a]), np.asarray(feeds[b])], [10 * X, 11 * X])


def test_memory_that_does_not_fit_is_refused(device):
    g = Graph()
    x = g.input(value=X)
    y, z = g.Neg(x), g.Abs(x)
    session = g.session(y, z, device=device)
    memory = device.tensor(X)
    for bind, message in (
        ({y: device.tensor(X[0])}, r"is float32 \[2, 3\], but is bound to float32 \[3\]"),
        ({y: device.tensor(np.int32(X))}, "is bound to int32"),
        ({y: np.zeros((3, 2), np.float32).T}, "must be dense"),
        ({y: memory, z: memory}, "the same memory"),
        ({"other": memory}, "no output 'other'"),
        ([memory], "bind must be a dict"),
    ):
        with pytest.raises(kernelry.Error, match=message):
            session.run(None, g.feeds, bind=bind)
    np.testing.assert_array_equal(memory, X)


def test_what_only_other_outputs_need_does_not_run(device):
    g = Graph()
    x = g.input(value=X)
    y, faulty = g.Neg(x), g.Gather(x, g.input(value=np.int64([7])))
    session = g.session(y, faulty, device=device)
    np.testing.assert_array_equal(session.run([y], g.feeds)[0], -X)
    with pytest.raises(kernelry.Error, match="7"):
        session.run(None, g.feeds)
