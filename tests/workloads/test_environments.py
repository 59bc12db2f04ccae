import subprocess

import pytest

from harness.packages.environments import interpreter_for
from tests.support import by_param, harness, harness_json, log_of, write
from tests.workloads.index import serve, wheel

pytestmark = pytest.mark.slow

UPLOADS = [
    ("2024-01-01", wheel("helper", "1.0", "")),
    ("2024-02-01", wheel("engine", "0.9", "", ["helper"])),
    ("2024-03-01", wheel("helper", "2.0", "")),
    ("2024-04-01", wheel("engine", "0.10", "", ["helper"])),
]
MATRIX = """
    workload:
      kind: command
      requires: ["engine=={version}"]
      run: [python, -c, "import engine, helper; print(engine.VERSION, helper.VERSION)"]
    matrix: {version: [0.9, 0.10]}
"""


def test_a_version_is_an_axis_with_the_dependencies_of_its_day(tmp_path):
    write(tmp_path / "m.yaml", MATRIX)
    options = {"cwd": tmp_path, "VRAM_HARNESS_CACHE": str(tmp_path / "cache"), "UV_NO_CACHE": "1"}
    with serve(UPLOADS) as index:
        options["UV_DEFAULT_INDEX"] = index
        arguments = ["m.yaml", "--emulate", "2xL4", "--out", "run"]
        run = harness_json("run", *arguments, **options)
        missing = harness("run", *arguments, "--set", "version=7", code=2, **options)
    logs = [log_of(run, case, "command") for case in by_param(run, "version").values()]
    assert logs == ["0.9 1.0\n", "0.10 2.0\n"]
    assert "engine==7" in missing.stderr

    # The index is gone: cached environments need none, and neither do finished cases.
    assert harness_json("run", *arguments, "--resume", **options)["cases"] == run["cases"]

    harness("envs", "prune", "engine==0.9", **options)
    harness("envs", "prune", **options)
    listed = harness_json("envs list", **options)["environments"]
    assert [each["requires"] for each in listed] == [["engine==0.10"]]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Builds an environment, and gives the version of `helper` in it."""
    monkeypatch.setenv("VRAM_HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_NO_CACHE", "1")
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "UV_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)

    def install(*requires):
        (tmp_path / "project").mkdir(exist_ok=True)
        python = interpreter_for(requires, tmp_path / "project")
        program = "import helper; print(helper.VERSION, end='')"
        return subprocess.check_output([python, "-c", program], text=True)

    return install


@pytest.mark.parametrize(("needs", "helper"), [("helper", "1.0"), ("helper>=2", "2.0")])
def test_the_cut_off_does_not_block_an_index_without_dates(needs, helper, installed, monkeypatch):
    extra = [(None, wheel("kernels", "1.0", "", ["ops"])), (None, wheel("ops", "1.0", "", [needs]))]
    with serve(UPLOADS) as index, serve(extra) as undated:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index)
        assert installed(f"--extra-index-url {undated}", "engine==0.9", "kernels") == helper


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("uv.toml", 'index-url = "URL"'),
        ("project/pyproject.toml", '[tool.uv.pip]\nindex-url = "URL"'),
        ("config/uv/uv.toml", '[[index]]\nname = "our-own"\nurl = "URL"\ndefault = true'),
    ],
)
def test_the_cut_off_follows_uvs_settings_and_logins(file, text, installed, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    if "our-own" in text:
        monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "user")
        monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "p@ss")
    else:
        netrc = write(tmp_path / "netrc", "machine 127.0.0.1 login user password p@ss")
        monkeypatch.setenv("NETRC", str(netrc))
    with serve(UPLOADS, login=b"user:p@ss") as index:
        write(tmp_path / file, text.replace("URL", index))
        assert installed("engine==0.9") == "1.0"
