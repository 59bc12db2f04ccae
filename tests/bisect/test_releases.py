"""`bisect releases`, over wheels made on the spot."""

import pytest

from harness.cli.searches import load_for_search
from harness.errors import BadInput
from harness.packages.index import installer_options
from harness.search.releases import Releases, version_parameter
from tests.bisect.repos import PRETEND, revisions
from tests.support import harness_json, write
from tests.workloads.index import wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def index(tmp_path, monkeypatch):
    links = [f'<a href="../engine-{v}.tar.gz#sha256=0">' for v in ("0.9", "0.10", "1.0rc1", "1.0")]
    links.append('<a href="engine-0.11.tar.gz" data-yanked="">')
    write(tmp_path / "simple/engine/index.html", "\n".join(links))
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "simple").as_uri())


def history(tmp_path, requires, good, bad):
    file = write(tmp_path / "m.yaml", f"workload: {{kind: command, run: x, requires: {requires}}}")
    parameter = version_parameter(file, "Engine")
    [case] = load_for_search(file, [], [f"{parameter}=0"]).cases
    return Releases("Engine", good, bad, case, parameter, local=False), case


def test_yanked_and_pre_releases_count_only_as_ends(tmp_path, index):
    assert history(tmp_path, [], "1.0.0", "0.9")[0].line == ["0.9", "0.10", "1.0"]
    assert history(tmp_path, [], "0.11", "1.0rc1")[0].line == ["0.11", "1.0rc1"]
    with pytest.raises(BadInput, match=r"no release 0\.12\. The nearest are 0\.9, 0\.10"):
        history(tmp_path, [], "0.9", "0.12")


@pytest.mark.parametrize(
    ("written", "pinned"),
    [
        (["other"], ["engine==0.10", "other"]),
        (["other", "engine[fast]>=3"], ["engine[fast]==0.10", "other"]),
        (["engine=={v}", "engine-kernels=={v}"], ["engine==0.10", "engine-kernels==0.10"]),
    ],
)
def test_the_matrix_may_omit_pin_or_vary_the_package(tmp_path, index, written, pinned):
    releases, case = history(tmp_path, written, "0.9", "1.0")
    with releases.prepare("0.10", case, tmp_path / "log", lambda: False) as ready:
        assert ready.case.resolve("", tmp_path, None).requires == pinned


def test_pips_folder_reaches_uv_only_for_what_is_required(tmp_path, monkeypatch):
    write(tmp_path / "torch-2.0+cpu-py3-none-any.whl", "")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert str(tmp_path) in installer_options(["torch==2.0"])
    assert str(tmp_path) not in installer_options(["vllm==1"])


def test_the_release_that_ended_an_oom(tmp_path):
    (tmp_path / "wheels").mkdir()
    for version, need in {"1.0": 9, "1.1": 9, "1.2": 9, "1.3": 1}.items():
        name, data = wheel("engine", version, f"need = {need}", ["absent"] * (version == "1.1"))
        (tmp_path / "wheels" / name).write_bytes(data)
    write(tmp_path / "decoy/engine.py", "need = 1")
    write(tmp_path / "job.py", "from engine import need" + PRETEND)
    write(
        tmp_path / "m.yaml",
        "workload: {kind: command, run: '{python} job.py 5', env: {PYTHONPATH: decoy}}",
    )
    found = harness_json(
        "bisect releases",
        *("m.yaml", "--package", "engine", "--good", "1.0.0", "--bad", "1.3", "--emulate", "1xL4"),
        cwd=tmp_path,
        PIP_FIND_LINKS="wheels",
        PIP_NO_INDEX="1",
        UV_NO_CACHE="1",
        VRAM_HARNESS_CACHE=str(tmp_path / "cache"),
    )
    assert revisions(found) == ["1.3"]
    assert found["culprits"][0]["worse"] is False
    assert [p["params"]["revision"] for p in found["probes"] if p["status"] == "skipped"] == ["1.1"]
