"""Fetches one file of a package: from the Hub through huggingface_hub where that is installed, else over plain HTTP."""

from __future__ import annotations

import http.client
import os
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

from kernelry import _core
from kernelry._source import Source, hub_endpoint, hub_url, is_commit

# The core's limit, which then refuses the file by name.
MAX_BYTES = 4 << 20
TIMEOUT_SECONDS = 30


class Unreachable(_core.Error):
    """The server gives no answer, so a cached copy may serve."""


def is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urllib.parse.urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


class _Authorizer(urllib.request.BaseHandler):
    """Sees each request, redirected ones too, and gives the token to the Hub's alone."""

    def __init__(self, token: str | None) -> None:
        self._token = token

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._token and _origin(request.full_url) == _origin(hub_endpoint()):
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        return request

    https_request = http_request

    def ftp_request(self, request: urllib.request.Request) -> None:
        raise _core.Error(f"the server redirects to {request.full_url}, which is not HTTP")


def _refusal(url: str, status: int) -> _core.Error:
    hint = "; the repository may not exist, or it needs a token" if status in (401, 403) else ""
    kind = Unreachable if status >= 500 or status == 429 else _core.Error
    return kind(f"cannot fetch {url}: the server answers {status}{hint}")


def _hub_library() -> Any:
    try:
        import huggingface_hub.errors
    except ImportError:
        return None
    return huggingface_hub if hasattr(huggingface_hub.constants, "REPO_TYPE_KERNEL") else None


class Transport:
    """After the first file it stays with that commit, so a branch that moves meanwhile does no harm."""

    def __init__(self, source: Source, afresh: bool) -> None:
        self._source = source
        self._revision = source.revision
        self._afresh = afresh
        self._library: Any = _hub_library() if source.repository else None

    def get(self, path: str) -> bytes | None:
        """None if there is no such file."""
        source = self._source
        root = hub_url(source.repository, self._revision) if source.repository else source.url
        url = f"{root}/{urllib.parse.quote(path)}"
        if self._library is not None:
            return self._through_library(path, url)
        return self._over_http(url)

    def _through_library(self, path: str, url: str) -> bytes | None:
        errors = self._library.errors
        try:
            found = self._library.hf_hub_download(
                self._source.repository,
                path,
                repo_type="kernel",
                revision=self._revision,
                token=self._source.token,
                endpoint=hub_endpoint(),
                local_files_only=is_offline(),
                force_download=self._afresh and not is_offline(),
            )
        except (errors.RemoteEntryNotFoundError, errors.RevisionNotFoundError):
            return None
        except Exception:
            # A mirror may lack the headers that the library needs, and a plain request says better what is wrong.
            self._library = None
            return self._over_http(url)
        self._note_commit(Path(found).parents[path.count("/")].name)
        with open(found, "rb") as file:
            return file.read(MAX_BYTES + 1)

    def _over_http(self, url: str) -> bytes | None:
        if is_offline():
            raise Unreachable(f"{self._source.label} is not in the cache, and HF_HUB_OFFLINE is set")
        opener = urllib.request.build_opener(_Authorizer(self._source.token or os.environ.get("HF_TOKEN")))
        try:
            with opener.open(url, timeout=TIMEOUT_SECONDS) as response:
                data: bytes = response.read(MAX_BYTES + 1)
                if response.length and len(data) <= MAX_BYTES:
                    raise http.client.IncompleteRead(data)
                self._note_commit(response.headers.get("X-Repo-Commit"))
                return data
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == 404:
                return None
            raise _refusal(url, error.code) from None
        except http.client.IncompleteRead:
            raise _core.Error(f"the download of {url} was cut short") from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise Unreachable(f"cannot fetch {url}: {getattr(error, 'reason', error)}") from error

    def _note_commit(self, commit: str | None) -> None:
        if commit and is_commit(commit) and not is_commit(self._revision):
            self._revision = commit
