"""A local server that answers as the Hub does, and packages to put on it."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import ROOT


def files_of(name):
    return {path.name: path.read_bytes() for path in (ROOT / "tests/packages" / name).iterdir()}


def published(files, **fields):
    """With a metadata.json of spec 1.0, which also lists a test.json that the copy lacks."""
    listed = files | {"test.json": b""}
    digests = {name: base64.b64encode(hashlib.sha256(data).digest()).decode() for name, data in listed.items()}
    metadata = {
        "version": 1,
        "backend": {"type": "webgpu"},
        "digest": {"algorithm": "sha256", "files": digests},
        "webgpu": {"manifestSpec": "1.0", "specialized": True, "opPath": "ops/example"},
    }
    return files | {"metadata.json": json.dumps(metadata | fields).encode()}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers.get("Authorization")))
        data = hub.files.get(self.path)
        revision = self.path.partition("/resolve/")[2].partition("/")[0]
        commit = hub.commits.get(revision, revision)
        headers = {"X-Repo-Commit": commit} if hub.has_headers and len(commit) == 40 else {}
        status = 200
        if hub.status:
            status, data = hub.status, b""
        elif data is None:
            status, data = 404, b""
            headers |= {"X-Error-Code": "EntryNotFound" if headers else "RevisionNotFound"} if hub.has_headers else {}
        elif hub.redirect and self.command == "GET":
            status, data, headers = 302, b"", {"Location": hub.redirect + self.path}
        elif hub.has_headers:
            headers["ETag"] = f'"{hashlib.sha1(data).hexdigest()}"'
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if hub.cut and self.path.endswith(hub.cut) else data)

    do_HEAD = do_GET


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.commits, self.requests = {}, {}, []
        self.has_headers, self.status, self.redirect, self.cut = True, 0, "", ""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def put(self, folder, files):
        self.files |= {f"{folder}/{name}": data for name, data in files.items()}
        return self.url + folder

    def publish(self, repository, branch, files):
        """Gives the commit."""
        commit = self.commits[branch] = hashlib.sha1(repr(files).encode()).hexdigest()
        for revision in (branch, commit):
            self.put(f"/kernels/{repository}/resolve/{revision}/build/webgpu", files)
        return commit
