"""Regressions that leave a case passing, with its worst figures as they were."""

import pytest

from tests.support import harness, harness_json, torch_script, write

pytestmark = pytest.mark.slow

JOB = """
    import vram_probe
    from vram_probe import phase
    name, changed = sys.argv[1], os.environ["CHANGED"] == "1"

    def child(size, gpu=0):
        from multiprocessing import get_context
        worker = get_context("fork").Process(target=mib, args=(size, f"cuda:{gpu}"))
        worker.start()
        worker.join()

    if name in ("new-rank", "gone-rank"):
        if changed == (name == "new-rank"):
            child(100, gpu=1)
        mib(1000)
    elif name == "child-dies":
        child(30000 if changed else 100)
    elif name in ("caught", "always-caught"):
        try:
            mib(30000 if changed or name == "always-caught" else 100)
        except torch.OutOfMemoryError:
            mib(100)
    else:
        with phase("load"):
            weights = mib(500)
            if changed and name == "second-load":
                weights = mib(500)
        with phase("profile"):
            mib(2000 if changed and name == "saving" else 4000)
            torch.cuda.empty_cache()
        with phase("kv_cache"):
            cache = mib(10000 if changed and name == "saving" else 8000)
            vram_probe.report(kv_cache_bytes=cache.numel())
        with phase("warmup"):
            mib(2000 if changed and name == "saving" else 4000)
            torch.cuda.empty_cache()
        with phase("serve"):
            if name == "late-leak":
                mib(2000)
                leaked = mib(100 * changed)
            kept = [mib(32) for _ in range(4 if changed and name == "leak" else 1)]
            if name == "fragments":
                early = None if changed else mib(30)
                mib(1000)
                pin = early if early is not None else mib(30)
                mib(1200)
"""
EXPECTED = {
    "new-rank": "rank 1 is new",
    "gone-rank": "rank 1 is gone",
    "child-dies": "oom_deaths rose by 1",
    "caught": "caught_ooms rose by 1",
    "leak": "peak_allocated_bytes rose by 96 MiB, from 532 MiB to 628 MiB, during serve",
    "second-load": "peak_allocated_bytes rose by 500 MiB, from 500 MiB to 1000 MiB, during load",
    "fragments": "min_headroom_bytes fell by 970 MiB",
    "late-leak": "final_allocated_bytes rose by 100 MiB",
    "always-caught": None,
    "saving": None,
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    torch_script(folder / "job.py", JOB)
    write(
        folder / "m.yaml",
        f"""
        workload: {{kind: command, run: "{{python}} job.py {{name}}", launch: once}}
        params: {{gpus: 2}}
        matrix: {{name: {list(EXPECTED)}}}
        """,
    )
    for out, changed in (("base", "0"), ("new", "1")):
        harness("run", "m.yaml", "--emulate", "4xL4", "--out", out, cwd=folder, CHANGED=changed)
    harness("baseline", "base", "--output", "base.yaml", cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["base", "base.yaml"])
def compared(project, request):
    found = harness_json("compare", request.param, "new", cwd=project, code=1)
    return {case["id"].removeprefix("name="): case for case in found["cases"]}


@pytest.mark.parametrize(("name", "message"), EXPECTED.items())
def test_the_gate_sees_it_and_raises_no_false_alarm(compared, name, message):
    worse = [change["message"] for change in compared[name]["changes"] if change["worse"]]
    assert any(message in each for each in worse) if message else worse == [], worse


def test_a_dead_child_is_noted_without_a_baseline(project):
    report = harness("report", "new", "--format", "junit", cwd=project).stdout
    assert "died, though command exited with 0" in report


def test_the_first_line_counts_what_was_compared_and_strict_allows_no_gap(project):
    text = (project / "base.yaml").read_text()
    write(project / "fewer.yaml", text.replace("name=leak", "name=renamed"))
    loose = harness("compare", "fewer.yaml", "base", cwd=project)
    assert loose.stdout.splitlines()[0] == "Compared 9 of 10 cases with the baseline."
    harness("compare", "fewer.yaml", "base", "--strict", cwd=project, code=4)
    harness("compare", "base.yaml", "base", "--strict", cwd=project)
