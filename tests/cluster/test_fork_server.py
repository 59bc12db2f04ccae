"""A forked start is as good as a fresh one, and gives way to a fresh one when it is not."""

import json
import os
import signal
import sys

import pytest

from harness.cluster.fork_servers import ForkServer
from harness.cluster.staging import link_site
from harness.cluster.tree import ProcessTree
from tests.support import alive, environ, eventually, write

ENGINE = """
import functools, os
importer, version = functools.cache(os.getpid), 1
"""
PROGRAM = """
import json, os, subprocess, sys, time
import engine
seen = {"forked": engine.importer() != os.getpid(), "version": engine.version, "argv": sys.argv[1:]}
seen |= {"cwd": os.getcwd(), "variables": [os.environ.get(name) for name in ("OLD", "NEW")]}
if "wait" in sys.argv:
    seen["daemon"] = subprocess.Popen(["sleep", "600"], start_new_session=True).pid
print(json.dumps(seen), flush=True)
time.sleep(600 if "wait" in sys.argv else 0)
sys.exit(3)
"""


class Starts:
    def __init__(self, folder, engine):
        self.folder = folder
        write(folder / "code/engine.py", engine)
        write(folder / "code/program.py", PROGRAM)
        path = os.pathsep.join(map(str, [link_site(folder / "site"), folder / "code"]))
        self.env = environ(PYTHONDONTWRITEBYTECODE="1") | {"PYTHONPATH": path}
        (folder / "home").mkdir()
        modules = ["engine:importer", "engine:not_in_this_release", "not_in_this_release"]
        self.server = ForkServer(sys.executable, modules, self.env | {"OLD": "1"}, folder / "home")
        eventually(lambda: not self.server.is_importing())

    def start(self, *arguments):
        log = self.folder / "log"
        log.unlink(missing_ok=True)
        argv, env = [sys.executable, "-m", "program", *arguments], self.env | {"NEW": "2"}
        tree = ProcessTree("main", argv, env, self.folder, log, [], None, self.server)
        eventually(lambda: log.exists() and log.read_text().endswith("\n"))
        return tree, json.loads(log.read_text())


def exit_code(tree):
    while not tree.dead:
        tree.read()
    return tree.exit.code


@pytest.fixture
def serve(tmp_path):
    made = []

    def serve(engine=ENGINE):
        made.append(Starts(tmp_path, engine))
        return made[-1]

    yield serve
    for starts in made:
        starts.server.close()


def test_each_fork_has_its_own_arguments_variables_folder_and_exit_code(serve, tmp_path):
    starts = serve()
    for argument in ("a", "b c"):
        tree, seen = starts.start(argument)
        assert (seen["forked"], seen["argv"], exit_code(tree)) == (True, [argument], 3)
        assert (seen["cwd"], seen["variables"]) == (str(tmp_path), [None, "2"])


@pytest.mark.parametrize(("end", "code"), [("stop", signal.SIGTERM), ("interrupt", signal.SIGINT)])
def test_a_fork_outlives_its_server_and_ends_with_all_that_it_started(serve, end, code):
    starts = serve()
    tree, seen = starts.start("wait")
    starts.server.close()
    assert seen["forked"] and alive(seen["daemon"])
    getattr(tree, end)()
    assert exit_code(tree) == -code
    assert not alive(seen["daemon"])


def test_a_module_that_changed_is_imported_afresh(serve, tmp_path):
    starts = serve()
    write(tmp_path / "code/engine.py", ENGINE.replace("1", "2"))
    tree, seen = starts.start()
    assert (seen["forked"], seen["version"], exit_code(tree)) == (False, 2, 3)


@pytest.mark.parametrize(
    "deed",
    [
        "import threading; threading.Timer(600 * ('OLD' in os.environ), int).start()",
        "with open('report', 'w') as file: file.write('an unknown call')",
        "assert 'OLD' not in os.environ",
    ],
    ids=["thread", "report", "error"],
)
def test_an_import_that_a_fork_would_not_repeat_leaves_starts_fresh(serve, deed):
    tree, seen = serve(ENGINE + deed).start()
    assert (seen["forked"], exit_code(tree)) == (False, 3)
