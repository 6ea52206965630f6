"""Ends work that takes too long."""

from __future__ import annotations

import math
import numbers
import threading

from kernelry import _core


class Cancellation:
    """In a `with` block it covers what that thread does: loading, runs and calls.

    After cancel(), from any thread, or `seconds` after the block's start, those raise an Error, and what they used
    stays usable. Several threads may have a block of one Cancellation.
    """

    def __init__(self, seconds: float = math.inf) -> None:
        given: object = seconds
        if not isinstance(given, numbers.Real) or not seconds >= 0:
            raise _core.Error(f"seconds is {seconds!r}, but must be a number from 0")
        self._seconds = float(seconds)
        self._cancelled = False
        self._blocks: dict[int, list[_core.Cancellation]] = {}  # by thread

    def __enter__(self) -> Cancellation:
        blocks = self._blocks.setdefault(threading.get_ident(), [])
        blocks.append(_core.Cancellation(self._seconds))
        if self._cancelled:
            blocks[-1].cancel()
        return self

    def __exit__(self, *_: object) -> None:
        blocks = self._blocks[threading.get_ident()]
        blocks.pop()
        if not blocks:
            del self._blocks[threading.get_ident()]

    def cancel(self) -> None:
        self._cancelled = True
        for blocks in list(self._blocks.values()):
            for block in list(blocks):
                block.cancel()
