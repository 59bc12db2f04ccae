"""The package as a user gets it: outside the checkout, with only what it declares."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from harness.packages.index import installer_options
from tests.support import ROOT, environ

pytestmark = pytest.mark.install


def call(*command, cwd, **variables):
    env = {k: v for k, v in environ(**variables).items() if k != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for package in ("harness", "vram_harness"):
        shutil.copytree(ROOT / package, folder / package)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "A release"]):
        call(*git, *arguments, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.sampled(1)
def test_an_installed_copy_runs_its_starter_matrix(source, repository, tmp_path):
    uv, index = find_uv_bin(), installer_options([])
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(
            uv, "build", "--python", sys.executable, "-o", "dist", *index, repository, cwd=tmp_path
        )
        [package] = tmp_path.glob("dist/*.whl")
    call(uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    call(uv, "pip", "install", "--python", "venv/bin/python", *index, package, cwd=tmp_path)

    # Every file that is not Python is needed too: C, cards, models, templates, the schema.
    [installed] = tmp_path.glob("venv/lib/*/site-packages")
    tracked = call("git", "ls-files", "harness", cwd=repository).splitlines()
    assert [name for name in tracked if not (installed / name).exists()] == []

    work = tmp_path / "my project é"
    work.mkdir()
    own = {
        "cwd": work,
        "VRAM_HARNESS_CACHE": str(tmp_path / "cache"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    program = os.path.join(tmp_path, "venv/bin/vram-harness")
    call(program, "init", **own)
    run = json.loads(call(program, "run", "matrix.yaml", "--emulate", "4xL4", "--json", **own))
    assert [case["status"] for case in run["cases"]] == ["pass", "pass"]
    assert [len(case["ranks"][0]["graphs"]) for case in run["cases"]] == [0, 11]
    assert "starter" in call(program, "report", run["run_dir"], "--format", "html", **own)
