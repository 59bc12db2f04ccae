"""`ready` and `load`, with a small server that goes wrong in each way that a real one does."""

import socket
from pathlib import Path

import pytest

from harness.units import MiB
from tests.support import alive, by_param, harness, harness_json, log_of, write

pytestmark = pytest.mark.slow

WORKLOAD = f"""
emulate: 2xL4
workload:
  kind: command
  cwd: {Path(__file__).parent}
  run: ["{{python}}", toy_server.py, "{{port}}", "{{server}}"]
  ready: http://127.0.0.1:{{port}}/health
  load: "{{python}} toy_load.py {{port}} {{concurrency}} {{output_len}} {{flags}}"
  launch: per_rank
params: {{concurrency: 2, output_len: 10, flags: []}}
"""


@pytest.fixture(scope="module")
def occupied():
    """A port of our own that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory, occupied):
    folder = tmp_path_factory.mktemp("serving")
    cases = f"""
include:
  - {{server: torch_leaks, rounds: 8}}
  - {{server: torch_dies, output_len: 15000, flags: careless}}
  - {{server: torch_survives, output_len: 15000}}
  - {{server: two_ranks, gpus: 2}}
  - {{server: exits_early}}
  - {{server: raises_early}}
  - {{server: refuses, rounds: 3}}
  - {{server: killed}}
  - {{server: quits, flags: careless}}
  - {{server: second, port: {occupied}}}
"""
    matrix = write(folder / "m.yaml", WORKLOAD + cases)
    proxy = f"http://127.0.0.1:{occupied}"
    options = {"cwd": folder, "code": 1, "http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
    return harness_json("run", matrix, "--emulate", "2xL4", **options)


def test_rounds_reach_a_server_that_is_then_stopped_without_blame(run):
    case = by_param(run, "server")["torch_leaks"]
    assert (case["status"], case["failure"]) == ("pass", None)
    assert log_of(run, case, "command").splitlines() == [f"load {n}" for n in range(1, 9)]
    [rank] = case["ranks"]
    assert rank["rounds"] == 8
    assert case["metrics"]["leak_bytes"] == pytest.approx(4 * MiB, rel=0.01)
    assert case["metrics"]["final_allocated_bytes"] == (100 + 8 * 4) * MiB
    assert case["metrics"]["min_headroom_bytes"] > 0
    assert not alive(rank["pid"])


def test_each_rank_of_a_server_is_started(run):
    case = by_param(run, "server")["two_ranks"]
    assert case["status"] == "pass"
    assert "rank 1 of 2" in log_of(run, case, "command")


@pytest.mark.parametrize(
    ("server", "note"),
    [
        ("torch_dies", "The server exited with code 1 in round 1 of 1."),
        ("torch_survives", "The load exited with code 1 in round 1 of 1: 1 failed with HTTP"),
    ],
)
def test_an_oom_under_load_is_the_cause_whether_or_not_the_server_lives(run, server, note):
    case = by_param(run, "server")[server]
    failure = case["failure"]
    assert (case["status"], failure["kind"], failure["rank"]) == ("oom", "device_oom", 0)
    assert failure["requested_bytes"] == 15000 * MiB
    assert any(each.startswith(note) for each in case["notes"]), case["notes"]


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ("exits_early", "exited with code 1 before it was ready: no such checkpoint"),
        ("raises_early", "KeyError: 'rope_theta'"),
        ("refuses", "the load exited with code 1 in round 1 of 3: 2 failed with HTTP Error 400"),
        ("killed", "was killed by SIGSEGV"),
        ("quits", "the server exited with code 0"),
        ("second", "something else already listens"),
    ],
)
def test_any_other_failure_is_an_error_with_its_cause(run, server, message):
    case = by_param(run, "server")[server]
    assert (case["status"], case["failure"]["kind"]) == ("error", "not_memory")
    assert message in case["failure"]["message"]


def test_a_server_that_is_never_ready_times_out_and_says_what_it_answered(tmp_path):
    matrix = write(tmp_path / "m.yaml", WORKLOAD + "matrix: {server: never_ready}\ntimeout: 3s")
    [case] = harness_json("run", matrix, "--emulate", "1xL4", cwd=tmp_path, code=None)["cases"]
    assert case["status"] == "timeout"
    [note] = case["notes"]
    assert note.startswith("The server was never ready: http://127.0.0.1:")


def test_a_load_that_does_not_exist_is_refused_before_the_server_starts(tmp_path):
    workload = WORKLOAD.replace("{python} toy_load.py", "toy_load.py")
    matrix = write(tmp_path / "m.yaml", workload + "matrix: {server: plain}")
    done = harness("run", matrix, "--emulate", "1xL4", cwd=tmp_path, code=2)
    assert "cannot run 'toy_load.py'" in done.stderr


def test_boundary_finds_the_concurrency_at_which_a_server_dies(tmp_path):
    matrix = write(tmp_path / "m.yaml", WORKLOAD + "matrix: {server: torch_dies}")
    search = ["--set", "output_len=6000", "--param", "concurrency", "--between", "3", "5"]
    found = harness_json("boundary", matrix, *search, "--emulate", "1xL4", cwd=tmp_path)
    [edge] = found["boundaries"]
    assert (edge["last_pass"], edge["first_fail"]) == (3, 4)  # An L4 has about 22,500 MiB.
    assert edge["failure"]["kind"] == "device_oom"
