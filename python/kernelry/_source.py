"""Decides whether a package is to be fetched, and from where."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from kernelry import _core

TRUSTED_OWNER = "webgpu-kernels"
PUBLISHED_FOLDER = "build/webgpu"


@dataclass(frozen=True)
class Source:
    """A package's root at a URL. On the Hub it also has a repository, and a branch or a commit."""

    url: str
    token: str | None = field(repr=False)
    repository: str = ""
    revision: str = ""

    @property
    def label(self) -> str:
        return f"{self.repository}@{self.revision}" if self.repository else self.url

    @property
    def pinned(self) -> bool:
        return is_commit(self.revision)


def hub_endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def hub_url(repository: str, revision: str) -> str:
    return f"{hub_endpoint()}/kernels/{repository}/resolve/{revision}"


def is_commit(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch("[0-9a-fA-F]{40}", text) is not None


def remote_source(
    name: str | os.PathLike[str], version: int, revision: str | None, source: str | None, token: str | None, trust: bool
) -> Source | None:
    """None for a built-in operator or a folder. It asks nothing of the network."""
    text = os.fspath(name)
    if source not in (None, "hub"):
        raise _core.Error(f'{text}: source is {source!r}, but must be "hub" or None')
    if revision is not None and not is_commit(revision):
        raise _core.Error(f"{text}: the revision is {revision!r}, but must be a commit of 40 hexadecimal digits")
    if token is not None and not (isinstance(token, str) and re.fullmatch("[!-~]+", token)):
        raise _core.Error(f"{text}: the token must be a string without spaces")
    forced = revision is not None or source == "hub"
    if re.match("https?://", text, re.IGNORECASE):
        if forced:
            raise _core.Error(f"{text}: revision and source are for the Hub's repositories, not for URLs")
        _need_trust(text, trust)
        return Source(text.rstrip("/"), token)

    repository = text if "/" in text else f"{TRUSTED_OWNER}/{text}"
    named = isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository, re.ASCII)
    if not forced:
        local = text.removeprefix(f"{TRUSTED_OWNER}/") in _core.list_kernels() or os.path.isdir(text)
        if local or not named or "/" not in text:
            return None
    if not named:
        raise _core.Error(f"'{text}' is not the name of a repository, which is owner/name")
    if revision is None and not version:
        raise _core.Error(f"there is no operator or package folder '{text}', and the Hub needs a version or a revision")
    if not repository.startswith(f"{TRUSTED_OWNER}/"):
        _need_trust(text, trust)
    wanted = f"v{version}" if revision is None else revision.lower()
    return Source(hub_url(repository, wanted), token, repository, wanted)


def _need_trust(name: str, trust: bool) -> None:
    if trust is not True:
        raise _core.Error(f"{name} is remote code from outside {TRUSTED_OWNER}; pass trust_remote_code=True to run it")
