"""A package index on loopback, with wheels made on the spot."""

import io
import json
import tarfile
import threading
import zipfile
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wheel(name, version, source, needs=(), files=None):
    info = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in (files or {f"{name}.py": f"VERSION = {version!r}\n{source}"}).items():
            archive.writestr(path, text)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        archive.writestr(f"{info}/METADATA", metadata)
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in files or ()))
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


def sdist(name, version, backend):
    """A source release whose metadata is static, and whose build runs `backend`."""
    files = {
        "PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n",
        "pyproject.toml": '[build-system]\nrequires=[]\nbuild-backend="b"\nbackend-path=["."]',
        "b.py": backend,
    }
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", data.getvalue()


@contextmanager
def serve(uploads, login=None):
    """`uploads` pairs each day (or None) with a wheel. Yields the index's address."""
    files = dict(file for _, file in uploads)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if login and self.headers["Authorization"] != f"Basic {b64encode(login).decode()}":
                self.send_error(401)
                return
            name = self.path.strip("/").rpartition("/")[2]
            listed = [
                {
                    "filename": file,
                    "url": f"/{file}",
                    "hashes": {},
                    **({"upload-time": f"{day}T12:00:00Z"} if day else {}),
                }
                for day, (file, _) in uploads
                if file.startswith(name.replace("-", "_") + "-")
            ]
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": listed}
            body = files.get(name) or json.dumps(page).encode()
            self.send_response(200 if listed or name in files else 404)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/simple"
        server.shutdown()
