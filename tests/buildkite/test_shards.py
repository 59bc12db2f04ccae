from pathlib import Path

import pytest

from harness.compare.expectations import exit_code
from harness.errors import BadInput, ExitCode
from harness.matrix import load_matrix
from harness.results.folder import RunFolder
from harness.run.merge import merge
from harness.run.sharding import Shard, share, taking, tasks_of, unsharded_notice
from harness.units import GiB
from tests.buildkite.builds import result, saved
from tests.support import harness_json, write

pytestmark = pytest.mark.usefixtures("build")


@pytest.mark.parametrize("count", [1, 2, 3, 4, 20])
def test_each_case_and_each_search_is_in_one_shard(count):
    text = Path("job.yaml").read_text() + "boundaries: [{param: n, between: [1, 9]}]"
    cases = load_matrix(write(Path("job.yaml"), text)).cases
    shares = [share(tasks_of(cases), Shard(n + 1, count)) for n in range(count)]
    tasks = [task for each in shares for task in each]
    assert sorted(task.case.id for task in tasks) == sorted(case.id for case in cases)
    assert sorted(q.case.id for t in tasks for q in t.questions) == ["gpus=1", "gpus=2", "gpus=4"]
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert {task.gpus for task in taking(tasks, "2-4")} == {2, 4}


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/0", "a/b", ""])
def test_a_shard_that_does_not_exist_is_refused(text):
    with pytest.raises(BadInput, match="I from 1 to N"):
        Shard.parse(text)


def test_a_parallel_job_shards_only_when_asked(monkeypatch):
    assert Shard.parse("auto") == Shard(1, 1) and not unsharded_notice()
    monkeypatch.setenv("BUILDKITE_PARALLEL_JOB", "0")
    monkeypatch.setenv("BUILDKITE_PARALLEL_JOB_COUNT", "3")
    assert Shard.parse("auto") == Shard(1, 3)
    assert Shard.parse(None) == Shard(1, 1) and "--shard auto" in unsharded_notice()


@pytest.mark.slow
@pytest.mark.sampled(0)
def test_a_shard_runs_its_share_and_the_merge_misses_the_rest():
    job = {"BUILDKITE_PARALLEL_JOB": "1", "BUILDKITE_PARALLEL_JOB_COUNT": "2"}
    options = ["--emulate", "1xL4", "--gpus", "1", "--shard", "auto", "--out", "second"]
    run = harness_json("run", "job.yaml", *options, cwd=".", **job)
    [case] = run["cases"]
    assert case["params"] == {"gpus": 1, "n": 2}

    whole = harness_json("merge", "second", cwd=".", code=3)["cases"]
    assert [each["id"] for each in whole] == [c.id for c in load_matrix(Path("job.yaml")).cases]
    assert [each for each in whole if each["status"] != "skipped"] == [case]


def test_shards_merge_into_an_ordinary_run():
    base = [result("a"), result("b"), result("gone")]
    saved(Path("1"), [result("b", 2 * GiB)], base, "abc")
    saved(Path("2"), [result("c")], base, "abc")
    saved(Path("3"), [result("a")], base, "abc")
    saved(Path("4"), [], roster="abc")
    run = RunFolder.open(merge([Path(name) for name in "1234"], Path("all")).path).run

    assert [Path("all", c.folder, "logs/command.log").read_text() for c in run.cases] == list("abc")
    assert [(c.id, c.verdict) for c in run.comparison.cases] == [("a", "same"), ("b", "regressed")]
    assert (run.comparison.new_cases, run.comparison.missing_cases) == (["c"], ["gone"])
    assert run.comparison.reasons == [] and exit_code(run.cases) == ExitCode.FINDING


def test_a_shard_without_the_baseline_leaves_the_whole_inconclusive():
    saved(Path("1"), [result("a")], [result("a")])
    saved(Path("2"), [result("b")])
    assert merge([Path("1"), Path("2")], Path("all")).run.comparison.verdict == "unknown"


@pytest.mark.parametrize(
    ("case", "options", "out", "message"),
    [
        (result("a"), {}, "all", "both ran a"),
        (result("b", commit="other"), {}, "all", "different commits"),
        (result("b"), {"name": "other"}, "all", "different matrices"),
        (result("b"), {"emulated": False}, "all", "different kinds of GPU"),
        (result("b"), {}, "1", "holds one of the shards"),
    ],
)
def test_runs_that_are_not_shards_of_one_are_refused(case, options, out, message):
    saved(Path("1"), [result("a")])
    saved(Path("2"), [case], **options)
    with pytest.raises(BadInput, match=message):
        merge([Path("1"), Path("2")], Path(out))
