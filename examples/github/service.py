"""A stand-in for what GitHub keeps between jobs: artifacts, with their REST API, and caches."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

REPOSITORY, REPOSITORY_ID, FORK_ID = "example/engine", 1, 2
#: The token of a job that has the permission `actions: read`.
READS_ACTIONS = "stand-in-reads-actions"


class GitHub:
    """It listens on loopback. As on GitHub, a download is redirected to a second address."""

    def __init__(self, home):
        self.home, self.origin = home, home / "origin"
        self.artifacts, self.requests, self.runs = [], [], 0
        self._servers = [self._serve(self._api), self._serve(self._storage)]
        self.url, self._storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def add_artifact(self, name, workflow_run):
        """Replaces that run's artifact of the same name, and returns where the zip file goes."""
        number = max((each["id"] for each in self.artifacts), default=0) + 1
        for earlier in self.artifacts_of(workflow_run["id"]):
            if earlier["name"] == name:
                self.artifacts.remove(earlier)
        artifact = {"id": number, "name": name, "expired": False, "workflow_run": workflow_run}
        self.artifacts.append(artifact)
        self.file_of(artifact).parent.mkdir(parents=True, exist_ok=True)
        return self.file_of(artifact)

    def artifacts_of(self, run):
        return [each for each in self.artifacts if each["workflow_run"]["id"] == run]

    def file_of(self, artifact):
        return Path(self.home, f"runs/{artifact['workflow_run']['id']}/{artifact['name']}.zip")

    def _api(self, url, token):
        self.requests.append(url.geturl())
        if token != f"Bearer {READS_ACTIONS}":
            return 403, {}, b'{"message": "Resource not accessible by integration"}'
        if url.path == f"/repos/{REPOSITORY}/actions/artifacts":
            query = {name: values[0] for name, values in parse_qs(url.query).items()}
            named = [each for each in self.artifacts[::-1] if each["name"] == query["name"]]
            size, page = int(query["per_page"]), int(query["page"])
            found = {"total_count": len(named), "artifacts": named[size * (page - 1) : size * page]}
            return 200, {}, json.dumps(found).encode()
        number = re.fullmatch(rf"/repos/{REPOSITORY}/actions/artifacts/(\d+)/zip", url.path)[1]
        return 302, {"Location": f"{self._storage_url}/{number}"}, b""

    def _storage(self, url, token):
        [artifact] = (each for each in self.artifacts if f"/{each['id']}" == url.path)
        if token or artifact["expired"]:
            return 403 if token else 410, {}, b""
        return 200, {}, self.file_of(artifact).read_bytes()

    def _serve(self, answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = answer(urlsplit(self.path), self.headers["Authorization"])
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server
