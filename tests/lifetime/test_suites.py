import json
import subprocess
import sys

import pytest

from harness.units import MiB
from tests.support import environ, harness_json, torch_script, write

pytestmark = pytest.mark.slow

SUITE = """
    import gc, pytest, unittest
    gc.disable()
    CACHE = {}

    @pytest.fixture(scope="session")
    def model():
        return mib(300)

    @pytest.fixture
    def scratch():
        yield [mib(40)]

    @pytest.fixture
    def careless():
        CACHE["careless"] = mib(30)

    def test_matmul():
        a = torch.ones(1024, 1024, device="cuda")
        a @ a

    def test_with_fixtures(model, scratch, careless):
        mib(10)

    def test_asks_for_a_fixture(request):
        first = mib(10)
        request.getfixturevalue("scratch")
        mib(20)

    class TestFilledLater:
        @pytest.fixture(scope="class")
        @classmethod
        def lazy(cls):
            return []

        def test_fills_a_fixture(self, lazy):
            lazy.append(mib(60))

        def test_uses_it(self, lazy):
            assert lazy

    class Unit(unittest.TestCase):
        def setUp(self):
            self.data = mib(34)

        def test_after_set_up(self):
            mib(10)

    @pytest.mark.vram_limit(peak="1 MiB")
    @pytest.mark.parametrize("size", [pytest.param(10, marks=pytest.mark.vram_limit(peak="1G"))])
    def test_own_limit(size):
        mib(size)

    def test_leaks():
        CACHE["rope"] = mib(600)

    def test_leaves_garbage():
        cycle = [mib(200)]
        cycle.append(cycle)

    def test_collects_first():
        gc.collect()
        mib(100)

    def test_resets_the_peak():
        mib(70)
        torch.cuda.reset_peak_memory_stats()

    def test_fails():
        local = mib(50)
        raise ValueError(local.numel())

    @pytest.mark.vram_limit(peak="64 MiB", retained=0)
    def test_within_limits(scratch):
        scratch.append(mib(64))

    @pytest.mark.vram_limit(peak="1 MiB")
    def test_over_peak():
        mib(2)

    @pytest.mark.vram_limit(retained="1 MiB")
    def test_over_retained():
        CACHE["more"] = mib(4)

    @pytest.mark.vram_limit(peak="lots")
    def test_bad_limit():
        pass

    def test_innocent():
        mib(torch.cuda.mem_get_info()[1] // MiB - 1100)
    """
#: In MiB: the peak, and what it left.
EXPECTED = {
    "test_matmul": (8, 0),
    "test_with_fixtures": (10, 0),
    "test_asks_for_a_fixture": (30, 0),
    "test_fills_a_fixture": (60, 0),
    "test_uses_it": (0, 0),
    "test_after_set_up": (10, 0),
    "test_own_limit[10]": (10, 0),
    "test_leaks": (600, 600),
    "test_leaves_garbage": (200, 0),
    "test_collects_first": (100, 0),
    "test_resets_the_peak": (70, 0),
    "test_fails": (50, 0),
    "test_within_limits": (64, 0),
    "test_over_peak": (2, 0),
    "test_over_retained": (4, 4),
    "test_bad_limit": (0, 0),
    "test_innocent": (0, 0),
}


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-rf", *arguments]
    return subprocess.run(command, cwd=folder, env=environ(), capture_output=True, text=True)


def figures(case):
    return {
        test["nodeid"].rpartition("::")[2]: (test["peak_bytes"] / MiB, test["retained_bytes"] / MiB)
        for test in case["tests"]
    }


@pytest.fixture(scope="module")
def measured(one_gpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    torch_script(folder / "test_gpu.py", SUITE)
    box = [word for word in one_gpu if word not in ("--gpus", "1")]
    done = run_pytest(folder, "--vram-tests", "--vram-out=run", "-Werror", *box)
    assert done.returncode == 1, done.stdout + done.stderr
    [result] = folder.glob("run/cases/*/result.json")
    return done.stdout, json.loads(result.read_text())


def test_each_test_has_its_own_peak_and_leak(measured):
    assert figures(measured[1]) == EXPECTED


def test_a_fixtures_memory_is_the_fixtures(measured):
    fixtures = {
        each["name"]: (each["held_bytes"] / MiB, each["retained_bytes"] / MiB)
        for each in measured[1]["fixtures"]
    }
    assert fixtures == {
        "model": (300, 0),
        "scratch": (40, 0),
        "careless": (30, 30),
        "setUp": (34, 0),
    }


def test_limits_fail_the_tests_that_exceed_them(measured):
    output = measured[0]
    failed = {line.split()[1].partition("::")[2] for line in output.split("\n") if "FAILED" in line}
    assert failed == {
        "test_fails",
        "test_over_peak",
        "test_over_retained",
        "test_bad_limit",
        "test_innocent",
    }
    assert "The test left 4 MiB behind, and its vram_limit is 1 MiB." in output
    assert "'lots' is not a size" in output


def test_an_innocent_oom_names_the_test_that_took_the_room(measured):
    case = measured[1]
    assert (case["status"], case["failure"]["test"]) == ("oom", "test_gpu.py::test_innocent")
    cause, culprit = case["failure"]["advice"]
    assert cause.startswith("The cause is not in this test.")
    [line] = next(test for test in case["tests"] if "test_leaks" in test["nodeid"])["leaks"]
    assert culprit.startswith("test_gpu.py::test_leaks left 600 MiB")
    assert line["caller"] in culprit


def test_xdist_workers_measure_their_own_tests(one_gpu, tmp_path):
    torch_script(tmp_path / "test_gpu.py", SUITE)
    chosen = ["test_with_fixtures", "test_leaks", "test_leaves_garbage", "test_within_limits"]
    command = [sys.executable, "-m", "pytest", "-n2", "-k", " or ".join(chosen)]
    [case] = harness_json("record", *one_gpu, "--", *command, cwd=tmp_path)["cases"]
    assert figures(case) == {name: EXPECTED[name] for name in chosen}
    assert len(case["ranks"]) == 2


def test_an_unmeasured_suite_is_told_what_to_run(tmp_path):
    body = "import pytest\n@pytest.mark.vram_limit(peak=0)\ndef test_plain(): assert True"
    write(tmp_path / "test_plain.py", body)
    done = run_pytest(tmp_path, "--emulate", "1xL4", "--strict-markers", "-Werror")
    assert done.returncode == 0
    assert "pytest --vram-tests --vram-emulate 1xL4" in done.stdout
    assert "vram_limit is checked only with --vram-tests" in done.stdout
