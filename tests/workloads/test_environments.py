import subprocess

import pytest

from harness.errors import BadInput, MachineFault
from harness.packages.environments import interpreter_for
from tests.support import by_param, harness, harness_json, log_of, write
from tests.workloads.index import sdist, serve, wheel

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


@pytest.mark.sampled(1)
@pytest.mark.parametrize("override", ["--override helper==2.0", "--overrides=fixes.txt"])
def test_an_override_beats_a_pin_and_the_cut_off(override, installed, tmp_path, monkeypatch):
    write(tmp_path / "project/fixes.txt", "\ufeff# Why\r\nhelper==2.0  # Newer\r\n")
    monkeypatch.setenv("VRAM_HARNESS_CACHE", str(tmp_path / "my cache"))
    with serve([*UPLOADS, ("2024-02-02", wheel("strict", "1.0", "", ["helper==1.0"]))]) as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index)
        assert installed(override, "strict==1.0") == "2.0"
        with pytest.raises(BadInput, match=r"(?s)depends? on helper==1.0.*add `--override"):
            installed("strict==1.0", "helper==2.0")


STUB = """
for step in range(30): print("looking", step)
print("OSError: Failed to fetch the real wheel: timed out")
for step in range(30): print("cleaning", step)
raise SystemExit("This is a special placeholder package")
"""


def test_a_known_stub_is_overridden_unless_the_user_asks_for_it(installed, monkeypatch):
    uploads = [
        ("2024-01-01", sdist("cuda_tile", "1.6.0rc5", STUB)),
        ("2024-02-01", wheel("engine", "1.0", "", ["cuda-tile==1.6.0rc5"])),
        ("2024-03-01", wheel("cuda_tile", "1.6.0", "", files={"helper.py": "VERSION = 'whole'"})),
    ]
    with serve(uploads) as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index)
        assert installed("engine==1.0") == "whole"
        with pytest.raises(BadInput) as failure:
            installed("engine==1.0", "--override cuda-tile==1.6.0rc5")
    message = str(failure.value)
    assert "build `cuda-tile==1.6.0rc5`" in message and "OSError: Failed to fetch" in message
    assert "is a stub" in message and "--override cuda-tile==VERSION" in message
    assert len(message.splitlines()) < 30


def test_an_index_that_is_down_is_the_machines_fault(installed, monkeypatch):
    with serve([]) as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index)
        with pytest.raises(BadInput, match="spelling"):
            installed("helper")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with pytest.raises(MachineFault, match="Failed to fetch"):
        installed("helper")


@pytest.mark.parametrize("line", ["--override", "--override a=1", "--override absent.txt"])
def test_a_malformed_override_is_refused(line, installed):
    with pytest.raises(BadInput, match="overrid"):
        installed("helper", line)
