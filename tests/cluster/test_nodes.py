"""`--ray-address`, against two real Ray nodes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.cache import cache_dir
from tests.support import alive, environ, eventually, log_of, torch_script, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def played(tmp_path_factory, isolated):
    folder = tmp_path_factory.mktemp("nodes")
    for name in ("runs", "meeting"):
        (folder / name).mkdir()
    torch_script(
        folder / "job.py",
        """
        torch.cuda.set_device(int(os.environ["RANK"]))
        mib(int(sys.argv[1]))
        print("node", os.environ["NODE"], "sees", os.listdir("runs"))
        open(f"meeting/{os.environ['NODE']}", "w")
        while len(os.listdir("meeting")) < 2:
            time.sleep(0.05)
        """,
    )
    write(
        folder / "spread.yaml",
        """
        workload: {kind: command, run: "{python} job.py {mib}", launch: per_rank}
        params: {gpus: 2}
        matrix: {mib: [100, 200]}
        timeout: 2m
        """,
    )
    write(
        folder / "joining.sh",
        "echo $NODE; touch holding; while [ ! -e joined ]; do sleep 0.05; done; sleep 0.5",
    )
    write(
        folder / "joining.yaml",
        """
        workload: {kind: command, run: "sh joining.sh {n}", launch: once}
        params: {gpus: 2}
        matrix: {n: [1, 2, 3]}
        """,
    )
    write(
        folder / "wide.yaml",
        "{workload: {kind: command, run: id, launch: once}, params: {gpus: 3}}",
    )
    write(
        folder / "doomed.sh",
        """
        echo $NODE
        if [ $NODE = second ]; then echo $$ > meeting/doomed; exec sleep 600; fi
        while [ ! -s meeting/doomed ]; do sleep 0.05; done
        while kill -0 $(cat meeting/doomed); do sleep 0.05; done
        """,
    )
    write(
        folder / "doomed.yaml",
        """
        workload: {kind: command, run: "sh doomed.sh {n}", launch: once}
        params: {gpus: 2}
        matrix: {n: [1, 2, 3]}
        timeout: 1m
        """,
    )
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        write(Path(temp, "ray_bootstrap_config.yaml"), "{}")
        done = subprocess.run(
            [*isolated, "sh", Path(__file__).with_name("two_nodes.sh")],
            cwd=folder,
            env=environ(
                PYTHON=sys.executable,
                TMPDIR=temp,
                HOME=temp,
                VRAM_HARNESS_CACHE=str(cache_dir()),
                RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
                RAY_AUTH_MODE="token",
                RAY_AUTH_TOKEN="0123456789abcdef",
            ),
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        eventually(lambda: not list(Path(temp).glob("vram-*")), 10)
    return lambda name: (folder / name).read_text()


def test_cases_spread_and_their_logs_and_events_come_back(played):
    run = json.loads(played("spread.json"))
    assert played("spread.code") == "0\n"
    said = set()
    for case in run["cases"]:
        peaks = [rank["metrics"]["peak_allocated_bytes"] for rank in case["ranks"]]
        assert peaks == [case["params"]["mib"] << 20] * 2
        [line] = {log_of(run, case, f"rank{n}").splitlines()[-1] for n in (0, 1)}
        said.add(line)
    assert said == {"node first sees ['spread']", "node second sees []"}


def test_a_node_that_joins_during_a_run_is_left_to_the_next(played):
    run = json.loads(played("joining.json"))
    assert played("joining.code") == "0\n", played("joining.txt")
    assert [log_of(run, case, "command") for case in run["cases"]] == ["first\n"] * 3


def test_a_request_that_no_node_can_hold_fails(played):
    assert played("wide.code") == "2\n"
    assert "needs 3 GPUs and the box has 2" in played("wide.txt")
    assert played("unplaceable.code") == "3\n"
    assert "no living Ray node has 3 GPUs" in played("unplaceable.txt")


def test_a_dead_node_costs_only_the_case_that_was_on_it(played):
    cases = json.loads(played("doomed.json"))["cases"]
    assert played("doomed.code") == "3\n"
    assert sorted(case["status"] for case in cases) == ["pass", "pass", "skipped"]
    assert not alive(int(played("meeting/doomed")))
