"""Fetches the files that the core asks for, and keeps each package as one file in a cache that Node shares."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from kernelry import _core
from kernelry._source import PUBLISHED_FOLDER, Source

Loaded = TypeVar("Loaded")

BUNDLE_HEADER = b"kernelry package 1\n"


def _cache_path(source: Source, verify: bool) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelry"
    key = hashlib.sha256(f"{source.url} {'verified' if verify else 'unverified'}".encode()).hexdigest()
    return Path(os.environ.get("KERNELRY_CACHE") or base) / "packages" / key


def _store(path: Path, bundle: bytes) -> None:
    """A reader sees all of it or none, so processes need no lock."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(suffix=".partial", dir=path.parent) as folder:
            partial = Path(folder) / path.name
            partial.write_bytes(bundle)
            partial.replace(path)
    except OSError as error:
        warnings.warn(f"kernelry cannot cache the package: {error}", stacklevel=4)


def _entry(name: str, data: bytes | None) -> bytes:
    return f"{-1 if data is None else len(data)} {name}\n".encode() + (data or b"")


def _download(source: Source, verify: bool, cached: bytes, afresh: bool) -> bytes:
    from kernelry._transport import Transport

    transport = Transport(source, afresh)
    # A URL may be that of the root or of the files themselves.
    folders = [f"{PUBLISHED_FOLDER}/"] if source.repository else [f"{PUBLISHED_FOLDER}/", ""]
    for folder in [""] if source.url.endswith(PUBLISHED_FOLDER) else folders:
        metadata = transport.get(folder + "metadata.json")
        if metadata is not None or transport.get(folder + "manifest.json") is not None:
            break
    else:
        if not source.repository:
            raise _core.Error(f"there is no package at {source.url}")
        what = f"revision {source.revision}" if source.pinned else f"version {source.revision[1:]}"
        raise _core.Error(f"{source.repository}: there is no {what} on the Hub")
    bundle = BUNDLE_HEADER + _entry("metadata.json", metadata)
    if verify and cached.startswith(bundle):
        return cached
    while True:
        try:
            names = _core.files_to_fetch(source.label, bundle, verify)
        except _core.Error:
            if afresh or not source.repository:
                raise
            return _download(source, verify, cached, afresh=True)  # huggingface_hub's own cache may be at fault
        if not names:
            return bundle
        bundle += _entry(names[0], transport.get(folder + names[0]))


def fetch_package(source: Source, verify: bool, load: Callable[[bytes], Loaded]) -> Loaded:
    """`load` checks a bundle as it reads it. Only one that passes is cached."""
    from kernelry._transport import Unreachable  # which takes longer to import than all the rest

    path = _cache_path(source, verify)
    cached = b""
    with contextlib.suppress(OSError, _core.Error):
        found = path.read_bytes()
        cached = b"" if _core.files_to_fetch(source.label, found, verify) else found
    if cached and source.pinned:
        return load(cached)
    try:
        bundle = _download(source, verify, cached, afresh=False)
    except Unreachable:
        if not cached:
            raise
        bundle = cached
    loaded = load(bundle)
    if bundle != cached:
        _store(path, bundle)
    return loaded
