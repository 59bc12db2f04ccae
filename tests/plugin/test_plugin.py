"""Real pytest runs on small projects."""

import itertools
import json
import signal
import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest

from harness.results.folder import RunFolder
from tests.support import alive, environ, eventually, torch_script, write

pytestmark = pytest.mark.slow

PYTEST = [sys.executable, "-m", "pytest"]


def run_pytest(*arguments, cwd, code=0, **env):
    command = [*PYTEST, *arguments]
    done = subprocess.run(
        command, cwd=cwd, env=environ(**env), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def test_it_is_inert_in_a_project_with_its_own_real_option_and_yaml(tmp_path):
    write(tmp_path / "conftest.py", "def pytest_addoption(parser): parser.addoption('--real')")
    write(tmp_path / "m.yaml", "workload: {kind: command, run: 'true'}")
    write(
        tmp_path / "test_it.py",
        """
        import sys
        def test_it(request):
            assert request.config.option.real == "theirs"
            assert not {"ray", "torch", "pynvml", "harness.matrix"} & set(sys.modules)
        """,
    )
    output = run_pytest("--real", "theirs", cwd=tmp_path)
    assert "1 passed" in output
    assert "vram-harness on" not in output
    assert not (tmp_path / "vram-runs").exists()


def test_a_matrix_is_a_test_per_case_and_a_failure_shows_the_diagnosis(tmp_path):
    torch_script(tmp_path / "job.py", "graph = capture(lambda: mib(64).zero_()); mib(1 << 20)")
    write(
        tmp_path / "m.yaml",
        """
        workload: {kind: command, run: ["{python}", "{job}"], launch: once}
        include: [{job: -V}, {job: job.py}, {job: -V, gpus: 8}]
        """,
    )
    options = ["m.yaml", "--emulate", "2xL4", "-rs"]
    output = run_pytest(*options, "--junitxml=report.xml", cwd=tmp_path, code=1)
    assert "1 failed, 1 passed, 1 skipped" in output
    for text in ("needs 8 GPUs, and this box has 2", "device_oom on rank 0", "pool MiB"):
        assert text in output
    assert "pytest_plugin" not in output
    [failure] = ElementTree.parse(tmp_path / "report.xml").iter("failure")
    assert "expected pass, got oom" in failure.get("message")

    assert "job=job.py" in run_pytest(*options, "--lf", "--co", "-q", cwd=tmp_path)
    assert "1/3 tests collected" in run_pytest(*options, "-k", "gpus:8", "--co", "-q", cwd=tmp_path)


def test_a_mistake_in_a_matrix_is_a_collection_error_with_its_line(tmp_path):
    write(tmp_path / "m.yaml", "workload: {kind: reference}\nparams: {modle: tiny}")
    output = run_pytest("m.yaml", cwd=tmp_path, code=2)
    assert "m.yaml:2" in output
    assert "Traceback" not in output


def test_a_missing_driver_in_ci_is_exit_3(no_driver, tmp_path):
    write(tmp_path / "test_it.py", "def test_it(vram): vram.record('true')")
    assert "CI is set" in run_pytest(cwd=tmp_path, code=3, CI="true")


MIXED = """
    import json, os, subprocess, sys, time, pytest

    STAY = '''
    import json, os, sys, time
    start = time.time(); time.sleep(0.5)
    seen = [os.environ[name] for name in ("CUDA_VISIBLE_DEVICES", "VRAM_EMULATOR_BOX")]
    json.dump([start, time.time(), *seen], open(f"{os.getpid()}.json", "w"))
    '''

    @pytest.mark.vram(gpus=3)
    def test_crash():
        os._exit(1)

    MARKED = [pytest.param(n, marks=pytest.mark.vram(gpus=n)) for n in (1, 2, 3, 1)]

    @pytest.mark.parametrize("n", MARKED)
    def test_marked(n):
        subprocess.run([sys.executable, "-c", STAY], check=True)

    @pytest.mark.parametrize("n", [1, 3, 2, 1])
    def test_fixture(vram, n):
        assert vram.record(sys.executable, "-c", STAY, gpus=n).status == "pass"

    @pytest.mark.vram(gpus=3)
    def test_a_case_runs_on_the_tests_own_gpus(vram):
        assert vram.record(sys.executable, "-c", STAY).params == {"gpus": 3}
"""


def test_xdist_workers_share_one_box_and_run_folder_and_never_a_gpu(tmp_path):
    write(tmp_path / "test_mixed.py", MIXED)
    options = ["-n", "4", "--emulate", "4xL4", "--vram-out", "run"]
    output = run_pytest(*options, cwd=tmp_path, code=1, CUDA_VISIBLE_DEVICES="1,2,3")
    assert "1 failed, 9 passed" in output

    stays = [json.loads(file.read_text()) for file in tmp_path.glob("*.json")]
    assert len(stays) == 9
    assert len({box for *_, box in stays}) == 1
    assert {gpu for _, _, gpus, _ in stays for gpu in gpus.split(",")} == {"1", "2", "3"}
    for one, other in itertools.combinations(stays, 2):
        if one[0] < other[1] and other[0] < one[1]:
            assert set(one[2].split(",")).isdisjoint(other[2].split(","))
    assert len(RunFolder.open(tmp_path / "run").run.cases) == 5


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 2), (signal.SIGKILL, -9)])
def test_an_interrupted_pytest_leaves_no_process(number, code, tmp_path):
    write(
        tmp_path / "m.yaml",
        "workload: {kind: command, run: [sh, -c, 'echo $$ > pid; exec sleep 600']}",
    )
    command = [*PYTEST, "m.yaml", "--emulate", "1xL4"]
    run = subprocess.Popen(command, cwd=tmp_path, env=environ(), stdout=subprocess.DEVNULL)
    pid = int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    family = [pid, *(child.pid for child in psutil.Process(run.pid).children(recursive=True))]
    run.send_signal(number)
    assert run.wait(30) == code
    eventually(lambda: not any(map(alive, family)), 10)


def test_the_fixture_finds_a_boundary(tmp_path):
    write(
        tmp_path / "job.sh",
        '[ "$1" -le 5 ] || { echo "CUDA out of memory. Tried to allocate 2.00 GiB"; exit 1; }',
    )
    write(tmp_path / "m.yaml", "{workload: {kind: command, run: 'sh job.sh {n}'}, params: {n: 1}}")
    write(
        tmp_path / "test_it.py",
        """
        def test_it(vram):
            [edge] = vram.boundary(vram.case("m.yaml"), "n", 1, 9).boundaries
            assert (edge.last_pass, edge.first_fail, edge.failure.kind) == (5, 6, "device_oom")
        """,
    )
    assert "1 passed" in run_pytest("--emulate", "1xL4", "--vram-out", "run", cwd=tmp_path)
    [search] = RunFolder.open(tmp_path / "run").run.searches
    assert search.boundaries[0].last_pass == 5
