"""A project whose compiled part, `engine._native`, is only in its wheels."""

import json
import subprocess

import pytest

from harness import MiB
from tests.bisect.repos import Repo, revisions
from tests.support import harness, harness_json, torch_script, write
from tests.workloads.index import serve, wheel

pytestmark = pytest.mark.slow

ENGINE = """
    import sys
    from engine import _native
    assert _native.ABI == {abi}, "undefined symbol"
    if {need} + _native.NEED > 10:
        sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")
"""
MATRIX = "workload: {kind: command, run: '{python} -m engine.main'}"


def source(need=1, abi=1):
    return {"engine/__init__.py": "", "engine/main.py": ENGINE.format(need=need, abi=abi)}


def release(version, need=0, abi=1):
    native = {"engine/_native.py": f"NEED, ABI = {need}, {abi}", "engine/main.py": "assert False"}
    return "2024-01-01", wheel("engine", version, "", files=native)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def project(tmp_path, cache):
    write(tmp_path / "m.yaml", MATRIX)
    repo = Repo(tmp_path / "repo")

    def call(*words, index, code=0, clone="repo"):
        env = {"VRAM_HARNESS_CACHE": str(cache), "UV_DEFAULT_INDEX": index, "UV_NO_CACHE": "1"}
        options = ["m.yaml", "--repo", clone, "--emulate", "2xL4", "--json"]
        done = harness(*words, *options, cwd=tmp_path, code=code, **env)
        return json.loads(done.stdout), done.stderr

    return repo, call


def test_a_blobless_clone_is_bisected_on_the_wheels_that_suit_it(project, tmp_path):
    repo, call = project
    good = repo.commit(source())
    repo.git("tag", "v1.0")
    rebound = repo.commit(source(abi=2))
    culprit = repo.commit(source(need=20, abi=2))
    bad = repo.commit({"csrc/kernel.cu": ""})
    repo.git("tag", "v2.0")
    repo.git("config", "uploadpack.allowFilter", "true")
    subprocess.run(
        ["git", "clone", "-q", "--filter=blob:none", repo.path.as_uri(), "clone"],
        cwd=tmp_path,
        check=True,
    )
    objects = sorted((tmp_path / "clone/.git/objects").rglob("*"))
    words = ["bisect", "commits", "--good", good, "--bad", bad]

    with serve([release("1.0"), release("2.0", abi=2)]) as index:
        plain, _ = call(*words, index=index, code=4)
        found, log = call(*words, "--borrow", "engine", index=index, clone="clone")
    assert "--borrow engine" in plain["inconclusive"]
    assert revisions(found) == [culprit]
    borrowed = {p["params"]["revision"]: p["environment"]["borrowed"] for p in found["probes"]}
    assert borrowed == {good: "engine==1.0"} | dict.fromkeys([rebound, culprit, bad], "engine==2.0")
    assert f"{rebound[:10]} fails with engine==1.0, so it ran with engine==2.0." in found["notes"]
    assert "3 commits left" in log
    assert sorted((tmp_path / "clone/.git/objects").rglob("*")) == objects

    # Neither the index nor the clone's origin is there any more.
    repo.path.rename(tmp_path / "gone")
    again, _ = call(*words, "--borrow", "engine", index=index, clone="clone")
    assert revisions(again) == [culprit]


def test_a_step_that_is_only_the_change_of_wheel_blames_native_code(project):
    repo, call = project
    good = repo.commit(source())
    repo.git("tag", "v3.0")
    repo.commit({"notes.md": ""})
    native = repo.commit({"csrc/kernel.cu": "a larger workspace"})
    bad = repo.commit({"notes.md": "more"})
    repo.git("tag", "v4.0")
    with serve([release("3.0"), release("4.0", need=20)]) as index:
        words = ["bisect", "commits", "--good", good, "--bad", bad, "--borrow", "engine"]
        found, _ = call(*words, index=index, code=4)
    [step] = found["hidden"]
    assert (found["culprits"], step["wheels"]) == ([], ["engine==3.0", "engine==4.0"])
    assert revisions(step, "candidates") == [native]
    assert "native code or a dependency" in found["inconclusive"]


SGLANG = """
    import os, sys, sgl_kernel
    from sglang.srt.rust_extensions import _server
    assert os.environ["SGLANG_RUST_BUILD_MODE"] == "never", "cargo: not found"
    assert sgl_kernel.VERSION == "{kernels}", "sglang-kernel is installed with version"
    if {need} > 10:
        sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")
"""


def test_sglangs_repository_borrows_the_release_that_pins_its_kernels(project, tmp_path):
    def commit(kernels, need, more=()):
        return repo.commit(
            {
                "python/pyproject.toml": f"dependencies = ['sglang-kernel=={kernels}']",
                "python/sglang/__init__.py": "",
                "python/sglang/main.py": SGLANG.format(kernels=kernels, need=need),
                **dict.fromkeys(more, ""),
            }
        )

    repo, call = project
    write(tmp_path / "m.yaml", MATRIX.replace("engine", "sglang"))
    good = commit("1", 1)
    repo.git("tag", "v1")
    commit("2", 1)
    culprit = commit("2", 20)
    later = [f"{folder}/{n}" for n in ("a.cu", "b.rs") for folder in ("rust", "python/sglang/aot")]
    bad = commit("2", 20, [*later, "rust/c.rs"])
    repo.git("tag", "v2")
    uploads = []
    for n in "12":
        files = {"sglang/srt/rust_extensions/_server.py": "", "sglang/main.py": "assert False"}
        kernels = {"sgl_kernel.py": f"VERSION = '{n}'"}
        uploads += [
            ("2024-01-01", wheel("sglang", n, "", [f"sglang-kernel=={n}"], files)),
            ("2024-01-01", wheel("sglang_kernel", n, "", files=kernels)),
        ]
    with serve(uploads) as index:
        found, _ = call("bisect", "commits", "--good", good, "--bad", bad, index=index)
    assert revisions(found) == [culprit]
    assert {probe["status"] for probe in found["probes"]} == {"pass", "oom"}
    borrowed = {p["params"]["revision"]: p["environment"]["borrowed"] for p in found["probes"]}
    assert (borrowed[good], borrowed[culprit]) == ("sglang==1", "sglang==2")


def test_a_fix_is_tried_on_top_of_main(project, tmp_path):
    repo, call = project
    pinned = """
        workload: {kind: command, run: '{python} -m engine.main', requires: ['engine=={engine}']}
        params: {engine: 0.5.0}
        expect: [{when: {engine: 0.5.0}, status: error}]
    """
    write(tmp_path / "m.yaml", pinned)
    repo.commit(source())
    repo.git("tag", "v1.0")
    repo.commit(source(need=20))
    repo.git("checkout", "-q", "-b", "fix")
    fix = repo.commit(source(need=2))
    repo.git("checkout", "-q", "main")
    with serve([release("1.0")]) as index:
        words = ["run", "--borrow", "engine==1.0", "--rev", "main"]
        both, shown = call(*words, "--rev", "v1.0", index=index, code=1)
        cured, _ = call(*words, "--apply", fix, index=index)
    assert [(c["params"]["rev"], c["status"]) for c in both["cases"]] == [
        ("main", "oom"),
        ("v1.0", "pass"),
    ]
    assert "v1.0 against main: better" in shown
    [case] = cured["cases"]
    assert (case["status"], case["environment"]["borrowed"]) == ("pass", "engine==1.0")
    assert (case["params"]["engine"], case["expected"]) == ("1.0", "pass")
    assert case["environment"]["commit"] == repo.git("rev-parse", "main")


def test_a_launch_that_fails_later_still_supplies_its_metric(tmp_path):
    repo = Repo(tmp_path / "repo")
    job = """
        import sizes, vram_probe
        with vram_probe.phase("load"):
            vram_probe.report(weights_bytes=mib(sizes.WEIGHTS).numel())
        with vram_probe.phase("serve"):
            assert sizes.WEIGHTS == 100
    """
    torch_script(tmp_path / "job.py", job)
    write(tmp_path / "m.yaml", "workload: {kind: command, run: '{python} job.py'}")
    good, bad = (repo.commit({"sizes.py": f"WEIGHTS = {size}"}) for size in (100, 300))
    options = ["--repo", "repo", "--good", good, "--bad", bad, "--metric", "weights_bytes"]
    found = harness_json("bisect commits", "m.yaml", *options, "--emulate", "2xL4", cwd=tmp_path)
    assert [(c["revision"], c["delta"]) for c in found["culprits"]] == [(bad, 200 * MiB)]
    assert {probe["status"] for probe in found["probes"]} == {"pass", "error"}
