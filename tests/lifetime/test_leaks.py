import json
import sys
from pathlib import Path

import pytest

from harness.measure.timeline import MARK_LIMIT, POINT_LIMIT
from harness.units import GiB, KiB, MiB
from tests.support import harness, harness_json, log_of, torch_script, write

pytestmark = pytest.mark.slow
PROGRAMS = Path(__file__).with_name("programs.py")


@pytest.fixture(scope="module")
def run(one_gpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    return harness_json("record", *one_gpu, "--", sys.executable, PROGRAMS, cwd=folder)


@pytest.fixture(scope="module")
def ranks(run):
    [case] = run["cases"]
    lines = log_of(run, case, "command").splitlines()
    pids = dict(json.loads(line) for line in lines if line.startswith('["'))
    return {
        name: rank for name, pid in pids.items() for rank in case["ranks"] if rank["pid"] == pid
    }


def line_marked(name):
    lines = PROGRAMS.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"# {name}"))


@pytest.mark.parametrize(
    ("name", "mib"),
    {
        "under_a_peak": 20,
        "in_five_rounds": 3,
        "every_fifth_round": 2,
        "late": 4,
        "one_growing_tensor": 2,
        "in_an_object_that_refers_to_itself": 6,
        "beside_varying_requests": 1,
        "beside_a_cache": 2,
        "beside_garbage": 5,
        "outside_pytorch": 8,
        "pinned": 4,
        "until_the_card_is_full": 1024,
        "in_a_worker": 7,
        "training_that_keeps_its_outputs": 16,
        "clients_in_lockstep": 2,
        "in_a_smaller_second_stage": 16,
        "two_epochs": 0,
        "cache_that_stops": 0,
        "cache_of_random_keys": 0,
        "window_of_varying_requests": 0,
        "cleared_now_and_then": 0,
        "garbage": 0,
        "garbage_with_autograd_graphs": 0,
        "pinned_buffers_of_varying_size": 0,
        "training": 0,
    }.items(),
)
def test_a_leak_is_what_was_planted(ranks, name, mib):
    assert ranks[name]["metrics"]["leak_bytes"] == mib * MiB


@pytest.mark.parametrize("name", ["in_four_rounds", "without_rounds"])
def test_too_few_rounds_give_no_figure(ranks, name):
    assert ranks[name]["metrics"]["leak_bytes"] is None


@pytest.mark.parametrize(
    "name", ["under_a_peak", "beside_varying_requests", "beside_a_cache", "beside_garbage"]
)
def test_a_leak_names_its_line_and_no_other(ranks, name):
    [line] = ranks[name]["leak"]["lines"]
    assert (line["function"], line["bytes"]) == ("mib", ranks[name]["metrics"]["leak_bytes"])
    assert line["caller"].endswith(f"programs.py:{line_marked(name)}")


def test_a_leak_says_where_it_is_and_when_the_card_is_full(ranks):
    rank = ranks["under_a_peak"]
    assert rank["leak"]["rounds_left"] == rank["metrics"]["min_headroom_bytes"] // (20 * MiB)
    assert ranks["outside_pytorch"]["leak"]["non_torch_bytes"] == 8 * MiB
    pinned = ranks["pinned"]["leak"]
    assert (pinned["pinned_host_bytes"], pinned["rounds_left"]) == (4 * MiB, None)


def test_graphs_that_are_kept_leak_their_pools(ranks):
    assert ranks["graphs"]["leak"]["tensor_bytes"] == 200 * MiB


def test_a_timeline_keeps_what_each_phase_left(ranks):
    rank = ranks["phases"]
    [began] = [mark["seconds"] for mark in rank["marks"] if mark["label"] == "serve"]
    earlier = [point for point in rank["timeline"] if point["seconds"] <= began]
    assert earlier[-1]["allocated_bytes"] == 100 * MiB


def test_looking_for_garbage_frees_none(ranks):
    assert ranks["garbage"]["metrics"]["final_allocated_bytes"] == 40 * 50 * MiB


def test_steady_growth_is_noticed_without_rounds(run, ranks):
    assert [name for name, rank in ranks.items() if rank["steady_growth_bytes"]] == [
        "without_rounds"
    ]
    assert any("held 39 tensors" in note for note in run["cases"][0]["notes"])


def test_the_peak_names_a_temporary_that_is_gone_by_the_end(ranks):
    lines = [(line["bytes"] / MiB, line["tensors"]) for line in ranks["under_a_peak"]["peak_lines"]]
    assert lines == [(2048, 1), (1500, 1), (39 * 20, 39)]


def test_training_is_split_into_its_parts(ranks):
    assert ranks["training"]["rounds"] == 12
    parts = {name: round(size / MiB) for name, size in ranks["training"]["training"].items()}
    assert parts == {
        "parameter_bytes": 16,
        "gradient_bytes": 16,
        "optimizer_bytes": 16,
        "activation_bytes": 64,
    }


def test_a_long_run_stays_bounded_and_keeps_its_peak(run, ranks):
    rank = ranks["long_run"]
    assert (rank["rounds"], rank["metrics"]["leak_bytes"]) == (20_000, 32 * KiB)
    assert rank["metrics"]["peak_allocated_bytes"] > 900 * MiB + 12_345 * 32 * KiB
    assert len(rank["marks"]) <= MARK_LIMIT
    [events] = Path(run["run_dir"]).glob(f"cases/*/events/{rank['pid']}-*.jsonl")
    assert len(events.read_text().splitlines()) < 6000


def test_every_timeline_is_short_and_has_the_peaks(ranks):
    for name, rank in ranks.items():
        timeline, metrics = rank["timeline"], rank["metrics"]
        assert len(timeline) <= POINT_LIMIT
        assert timeline == sorted(timeline, key=lambda point: point["seconds"])
        for field in ("allocated_bytes", "reserved_bytes"):
            assert max(point[field] for point in timeline) == metrics[f"peak_{field}"], name


def test_a_route_that_was_registered_first_is_a_round_and_fails_its_budget(one_gpu, tmp_path):
    torch_script(
        tmp_path / "app.py",
        """
        import asyncio, inspect
        routes, kept = [], []
        class Server:
            @lambda function: routes.append(function) or function
            async def handle(self, size=12):
                await asyncio.sleep(0)
                kept.append(mib(size))
                return __class__
        assert list(inspect.signature(routes[0]).parameters) == ["self", "size"]
        async def main():
            for _ in range(10):
                assert await routes[0](Server()) is Server
        asyncio.run(main())
        """,
    )
    write(
        tmp_path / "app.yaml",
        """
        workload: {kind: command, run: "{python} app.py", round: "__main__:Server.handle"}
        budgets: {leak_bytes: {max: 1 MiB}}
        """,
    )
    [case] = harness_json("run", "app.yaml", *one_gpu, cwd=tmp_path, code=1)["cases"]
    assert (case["metrics"]["leak_bytes"], case["ranks"][0]["rounds"]) == (12 * MiB, 10)
    assert case["leaks"][0]["file"] == "app.py"
    assert [finding["kind"] for finding in case["findings"]] == ["budget"]


def test_an_oom_in_training_names_its_parts_and_lines(one_gpu, tmp_path):
    module = "import functools\n@functools.cache\ndef batches(make):\n    yield make()\n"
    write(tmp_path / "data.py", module)
    torch_script(
        tmp_path / "train.py",
        """
        from data import batches
        weight = torch.nn.Parameter(torch.empty(256 * MiB, device="cuda"))
        def forward():
            x = weight
            while True:
                x = x.tanh()
        for _ in range(6):
            list(batches(lambda: mib(1).numel()))
        assert batches.cache_info().misses == 6
        forward()
        """,
    )
    command = ["--round", "data:batches", "--", sys.executable, "train.py"]
    [case] = harness_json("record", *one_gpu, *command, cwd=tmp_path, code=1)["cases"]
    failure = case["failure"]
    assert failure["holders"]["weights_bytes"] == GiB
    assert failure["holders"]["activation_bytes"] == failure["lines"][0]["bytes"] > 10 * GiB
    assert (failure["lines"][0]["source"], failure["holders"]["tensor_bytes"]) == (
        "x = x.tanh()",
        0,
    )
    assert case["metrics"]["leak_bytes"] == 0


def test_a_file_for_a_module_is_refused(tmp_path):
    done = harness("record", "--round", "app.py:handle", "--", "true", cwd=tmp_path, code=2)
    assert "__main__:handle" in done.stderr
