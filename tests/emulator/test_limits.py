"""A failure that is likely the emulator's own says so, and is never a regression."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.ci.verdict import decide, suspect
from harness.cli.git_codes import git_code
from harness.cluster.outcome import Outcome
from harness.cluster.staging import link_site
from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.compare.expectations import exit_code_of
from harness.compare.update import updated_baseline
from harness.diagnosis.blame import last_words
from harness.diagnosis.limits import mark_emulator_limit, uncomputed_size_notes
from harness.emulator import unknown_calls
from harness.emulator.reads import device_reads
from harness.emulator.stand_ins import used_stand_ins
from harness.errors import ExitCode
from harness.gpus.inventory import Inventory
from harness.injected.probe.protocol import EVENTS_VARIABLE
from harness.measure.events import read_traces
from harness.report.formats import junit
from harness.report.summary import Summary
from harness.results.folder import open_run
from tests.emulator.conftest import PROGRAMS
from tests.support import by_param, environ, harness, harness_json, write

pytestmark = pytest.mark.slow

NAMES = re.findall(
    r"^def ((?:limit|true|sized|sound)_\w+)", (PROGRAMS / "failures.py").read_text(), re.M
)
REASONS = {
    "limit_extension": "refused a build with nvcc",
    "limit_bare_nvcc": "refused a build with nvcc",
    "limit_unknown_call": "does not model .cuGetExportTable.libcufft",
    "limit_oom_of_a_stale_size": "the size that it asked for comes from",
}


@pytest.fixture(scope="module")
def box(make_box):
    return make_box("1xL4")


@pytest.fixture(scope="module")
def judge(box, run_program):
    """The failure of one of the children, as the probe saw it and a case would report it."""
    events = box.folder / "events"
    events.mkdir()
    probe = {"PYTHONPATH": str(link_site(box.folder / "site")), EVENTS_VARIABLE: str(events)}
    (pids,) = run_program(box, "failures.py", **probe)
    traces = {trace.pid: trace for trace in read_traces(events)}
    machine = Inventory(box.nvml(), emulated=True, visible=None).machine

    def judge(name, emulated=True):
        report, blame = box.folder / f"report{name}", last_words(traces[pids[name]])
        outcome = Outcome(
            *(replace(machine, emulated=emulated), machine.gpus, 0, 0, [], False, 0),
            unknown_calls=unknown_calls(report),
            stand_ins=used_stand_ins(report),
            reads=device_reads(report),
        )
        mark_emulator_limit(blame.failure, blame, outcome, box.folder, None)
        return blame.failure

    return judge


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("limit_")])
def test_the_emulators_own_failure_says_why(judge, name):
    failure = judge(name)
    reason = REASONS.get(name, r"no kernel computed, read from the GPU at failures\.py:\d+")
    assert re.search(reason, failure.emulator_limit or ""), failure
    assert failure.kind == "not_memory"
    assert judge(name, emulated=False).emulator_limit is None


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("true_")])
def test_a_true_failure_stays_one(judge, name):
    failure = judge(name)
    assert failure.emulator_limit is None
    assert failure.kind == ("device_oom" if "oom" in name else "not_memory")


@pytest.mark.usefixtures("judge")
@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith(("sized_", "sound_"))])
def test_a_case_that_passes_says_where_a_size_was_never_computed(box, name):
    notes = uncomputed_size_notes(device_reads(box.folder / f"report{name}"))
    assert len(notes) == name.startswith("sized_")
    assert all(re.search(r"read at failures\.py:\d+\. ", note) for note in notes)


#: It starts in a moment, since it needs no PyTorch.
JOB = """
    import ctypes, os, sys, time
    cuda, size = ctypes.CDLL(None), int(sys.argv[1])
    memory = ctypes.c_void_p()
    if cuda.cudaMalloc(ctypes.byref(memory), ctypes.c_size_t(size << 30)):
        sys.exit("CUDA error: out of memory")

    def count():
        value = ctypes.c_int()
        return cuda.cudaMemcpy(ctypes.byref(value), memory, 4, 2) or value.value

    if size in range(*map(int, os.environ.get("READS", "0").split())):
        print(64 // count())
    while os.environ.get("WAITS") and not count():
        pass
"""


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "job.py", JOB)
    write(
        tmp_path / "job.vram.yaml",
        """
        emulate: 1xL4
        workload: {kind: command, run: ["{python}", job.py, "{size}"]}
        matrix: {size: [1, 2]}
        """,
    )
    return tmp_path


def test_every_verdict_is_inconclusive(project):
    printed = harness_json("run", "job.vram.yaml", cwd=project, code=4, READS="2 3")
    case = by_param(printed, "size")[2]
    assert (case["status"], case["findings"]) == ("error", [])
    assert "job.py:10" in case["failure"]["emulator_limit"]

    run = open_run(Path(printed["run_dir"]))
    assert Summary(run).verdict == "Inconclusive: the emulator could not run 1 of 2 cases"
    assert git_code(exit_code_of(run), run.cases) == 125
    counts = ElementTree.fromstring(junit.render(run)).attrib
    assert (counts["skipped"], counts["failures"], counts["errors"]) == ("1", "0", "0")

    passed, unrun = run.cases
    base = run.model_copy(update={"cases": [passed, passed.model_copy(update={"id": unrun.id})]})
    run.comparison = compare(Baseline.of(base), run)
    assert run.comparison.cases[1].verdict == "unknown"
    assert (decide(run).code, suspect(run)) == (ExitCode.INCONCLUSIVE, None)
    assert "could not run the case" in compare(Baseline.of(run), base).cases[1].notes[0]
    (project / "known.yaml").write_text(Baseline.of(base).to_yaml())
    kept = updated_baseline(project / "known.yaml", run)
    assert [case.status for case in kept.cases] == ["pass", "pass"]


@pytest.mark.sampled(0)
def test_a_finding_elsewhere_outranks_it(project):
    harness("run", "job.vram.yaml", "--out", "base", cwd=project)
    harness(
        "run",
        "job.vram.yaml",
        "--baseline",
        "base",
        "--out",
        "new",
        cwd=project,
        code=4,
        READS="2 3",
    )
    harness("compare", "base", "new", cwd=project, code=4)
    matrix = project / "job.vram.yaml"
    matrix.write_text(matrix.read_text().replace("[1, 2]", "[2, 30]"))
    printed = harness_json("run", matrix, "--baseline", "base", cwd=project, code=1, READS="2 3")
    assert [len(case["findings"]) for case in printed["cases"]] == [0, 1]


@pytest.mark.sampled(0)
def test_a_bisect_of_settings_blames_none(project):
    ends = ["-k", "size=1", "--good", "size=1", "--bad", "size=2"]
    found = harness_json("bisect params", "job.vram.yaml", *ends, cwd=project, code=4, READS="2 3")
    assert "likely the emulator's own" in found["inconclusive"]


@pytest.mark.sampled(0)
def test_a_boundary_is_found_around_it(project):
    search = ["job.vram.yaml", "-k", "size=1", "--param", "size", "--between", 1, 32]
    found = harness_json("boundary", *search, cwd=project, READS="10 20")
    assert [(edge["last_pass"], edge["first_fail"]) for edge in found["boundaries"]] == [(21, 22)]
    [search] = open_run(Path(found["run_dir"])).searches
    assert any(probe.failure and probe.failure.emulator_limit for probe in search.probes)


@pytest.mark.sampled(0)
def test_pytest_skips_it_and_exits_4(project):
    command = [sys.executable, "-m", "pytest", "-rs", "job.vram.yaml"]
    done = subprocess.run(
        command, cwd=project, env=environ(READS="2 3"), capture_output=True, text=True
    )
    assert done.returncode == 4, done.stdout
    assert "1 passed, 1 skipped" in done.stdout
    assert "Likely the emulator's own failure" in done.stdout


@pytest.mark.sampled(0)
def test_a_loop_that_waits_for_a_value(project):
    matrix = project / "job.vram.yaml"
    matrix.write_text(matrix.read_text() + "timeout: 3\n")
    [case] = harness_json("run", matrix, "-k", "size=1", cwd=project, code=4, WAITS="1")["cases"]
    assert case["status"] == "timeout"
    assert "a loop waits for a value" in case["failure"]["emulator_limit"]


@pytest.mark.sampled(0)
@pytest.mark.parametrize(("other", "code"), [(2, 4), (3, 1)])
def test_a_suite_whose_failed_tests_all_check_values(tmp_path, other, code):
    suite = f"""
        import torch
        def test_sum():
            assert torch.ones(2, device="cuda").sum() == 2
        def test_other():
            assert torch.ones(2, device="cuda").shape == ({other},)
    """
    write(tmp_path / "test_sums.py", suite)
    command = ["--emulate", "1xL4", "--", sys.executable, "-m", "pytest"]
    done = harness("record", *command, cwd=tmp_path, code=code)
    assert ("Likely the emulator's own failure" in done.stdout) == (code == 4)
