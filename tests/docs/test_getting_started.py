"""Types the commands of docs/getting-started.md, and expects what the page shows."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, environ

pytestmark = pytest.mark.slow

#: The code under test, whether or not it is installed.
SHELL = 'vram-harness() { "$0" -m harness "$@"; }; '
#: Answers, without what changes from run to run or with PyTorch's version.
ANSWERS = re.compile(
    r"^\d cases?: .*|^Against the baseline.*|^\S+ regressed|peak_allocated_bytes rose by \d+ MiB"
    r"|(?<=^  [0-9a-f]{10} )\w.*\w|\+\d+ MiB  serve\.py.*\S",
    re.MULTILINE,
)


def steps():
    page = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
    session = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        yield step.split("\n", 1)


def test_a_red_gate_a_bisect_and_a_fix(tmp_path, no_driver):
    toy = shutil.copytree(ROOT / "examples/getting-started", tmp_path / "toy")
    (tmp_path / "git").write_text("[user]\nname = You\nemail = you@example.com\n")
    env = environ(GIT_CONFIG_GLOBAL=str(tmp_path / "git"), COLUMNS="100")
    env["PATH"] = f"{sys.prefix}/bin:{env['PATH']}"
    seen = []
    for command, shown in steps():
        argv = ["bash", "-c", SHELL + command, sys.executable]
        done = subprocess.run(argv, cwd=toy, env=env, capture_output=True, text=True, timeout=400)
        printed = done.stderr + done.stdout
        assert done.returncode == ("regressed" in shown), f"{command}\n{printed}"
        assert ANSWERS.findall(printed) == ANSWERS.findall(shown), f"{command}\n{printed}"
        seen += ANSWERS.findall(printed)
    assert "Keep logits in float32" in seen
    assert seen[-1] == "Against the baseline: 2 unchanged."
