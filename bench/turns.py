"""Lets processes prepare side by side and time one at a time. A file's lock ends with its process, even in a crash."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield


@contextmanager
def preparing(folder: Path) -> Iterator[None]:
    with _locked(folder / "waiting", fcntl.LOCK_EX):
        pass  # those who wait to time go first, or they would wait for ever
    with _locked(folder / "machine", fcntl.LOCK_SH):
        yield


@contextmanager
def timing(folder: Path) -> Iterator[None]:
    with _locked(folder / "waiting", fcntl.LOCK_SH), _locked(folder / "machine", fcntl.LOCK_EX):
        yield
