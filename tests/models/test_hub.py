"""A hub id, fetched by the real client from a small hub on loopback."""

import hashlib
import json
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from tests.support import environ

COMMIT = "a" * 40
HEADER = json.dumps({"qweight": {"dtype": "I32", "shape": [1 << 20], "data_offsets": [0, 4 << 20]}})
FILES = {
    "config.json": json.dumps({"quantization_config": {"quant_method": "gptq"}}).encode(),
    "tokenizer.json": b"{}",
    "1_Pooling/config.json": b"{}",
    "original/params.json": b"{}",
    "modeling.py": b"",
    "model.safetensors": struct.pack("<Q", len(HEADER)) + HEADER.encode() + bytes(4 << 20),
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        body = (
            self._listing(path) if path.startswith("/api/") else FILES.get(path.split("/", 5)[-1])
        )
        status = 404 if body is None else 200
        if body and (wanted := self.headers["Range"]):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        self.send_header("Content-Length", len(body or b""))
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if body and self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_GET

    def _listing(self, path):
        tree = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in FILES.items()
        ]
        model = {"id": "org/model", "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}
        return json.dumps(tree if "/tree/" in path else model).encode()

    def log_message(self, *arguments):
        pass


def test_small_files_and_headers_are_fetched_and_weights_are_not(tmp_path):
    script = """
import json, pathlib
from harness.models.files import small_files
files = small_files("org/model", pathlib.Path())
print(json.dumps({name: data.decode("latin-1") for name, data in files.items()}))
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.sent = 0
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        env = {name: value for name, value in environ().items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
        output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)
        hub.shutdown()
    files = json.loads(output)
    assert set(files) == {
        "config.json",
        "tokenizer.json",
        "1_Pooling/config.json",
        "model.safetensors",
    }
    assert json.loads(files["model.safetensors"][8:])["qweight"]["dtype"] == "I32"
    assert hub.sent < 1 << 20
