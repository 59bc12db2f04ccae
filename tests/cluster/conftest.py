import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from harness.emulator import EmulatedBox, parse_box
from tests.support import alive, environ, eventually, occupy, write


class Machine:
    """A box whose emulated driver lies under the harness too, so that it passes for a real one."""

    def __init__(self, folder, temp, spec):
        self.box = EmulatedBox(parse_box(spec, folder), folder / "box")
        self.temp = temp
        self.env = self.box.environment(sys.executable, environ()) | {
            "VRAM_HARNESS_LOCK_DIR": str(folder / "locks"),
            "CUDA_VISIBLE_DEVICES": ",".join(self.box.uuids),
            "TMPDIR": str(temp),
            "TEST_MARK": uuid.uuid4().hex,
        }
        self.strangers = []

    def occupy(self, gpu, size):
        self.strangers.append(occupy(self.box, gpu, size, **self.env | {"TEST_MARK": ""}))
        return self.strangers[-1]

    def processes(self):
        """All that the test's harness has led to."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TEST_MARK") == self.env["TEST_MARK"]
        ]

    def assert_clean(self, family=()):
        """No process, GPU memory or temporary file is left. `family` is what was seen earlier."""
        for stranger in self.strangers:
            stranger.communicate()
        self.strangers = []

        def leftovers():
            used = (self.box.ledger().used_bytes(gpu) for gpu in range(len(self.box.uuids)))
            return [
                *(process for process in {*family, *self.processes()} if alive(process.pid)),
                *filter(None, used),
                *os.listdir(self.temp),
            ]

        try:
            eventually(lambda: not leftovers(), 10)
        except AssertionError:
            pytest.fail(f"left behind: {leftovers()}")


@pytest.fixture
def machine(tmp_path):
    # pytest's own folders are too long for Ray's sockets.
    temp = Path(tempfile.mkdtemp(dir="/tmp"))
    made = []

    def make(count, quirks=""):
        write(tmp_path / "card.yaml", f"extends: L4\nnvml: {{{quirks}}}")
        made.append(Machine(tmp_path, temp, f"{count}x./card.yaml"))
        return made[-1]

    yield make
    for stranger in (stranger for each in made for stranger in each.strangers):
        stranger.communicate()
    shutil.rmtree(temp, ignore_errors=True)


@pytest.fixture(scope="session")
def isolated():
    """A command prefix: its own mounts, and a network with loopback alone."""
    prefix = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    prefix += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs unshare, ip, and the right to make namespaces")
    return prefix
