"""toy_server.py PORT BEHAVIOUR: holds a MiB for each token of each request in flight."""

import os
import signal
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

port, behaviour = int(sys.argv[1]), sys.argv[2]
kept, in_flight = [], []

if behaviour == "exits_early":
    sys.exit("no such checkpoint")
if behaviour == "raises_early":
    raise KeyError("rope_theta")
if int(os.environ.get("RANK", 0)):
    print("rank", os.environ["RANK"], "of", os.environ["WORLD_SIZE"])
    signal.pause()
if behaviour.startswith("torch"):
    import torch

    def take(mib):
        return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")

    weights = take(100)


def generate(tokens, together):
    """The last of the requests that were sent together lets all their memory go."""
    in_flight.append(take(tokens))
    if behaviour == "torch_leaks":
        kept.append(take(2))
    if len(in_flight) == together:
        in_flight.clear()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status = 503 if behaviour == "never_ready" else 200
        if self.path != "/health":
            with lock:
                status = self.serve(*map(int, self.path.split("/")[1:]))
        self.send_response(status)
        self.end_headers()

    def serve(self, tokens, together):
        if behaviour == "killed":
            os.kill(os.getpid(), signal.SIGSEGV)
        if behaviour == "quits":
            os._exit(0)
        try:
            if behaviour.startswith("torch"):
                generate(tokens, together)
        except torch.OutOfMemoryError:
            if behaviour != "torch_survives":
                traceback.print_exc()
                os._exit(1)
            kept.append(take(1))  # It says nothing, and goes on using the GPU.
            return 500
        return 400 if behaviour == "refuses" else 200

    def log_message(self, *arguments):
        pass


lock = threading.Lock()
ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
