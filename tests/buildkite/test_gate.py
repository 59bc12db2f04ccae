import shutil
from pathlib import Path

import pytest

from harness.ci.artifacts import pack
from harness.ci.buildkite.baselines import Reference, earlier_commits, find_baselines, keep
from harness.ci.buildkite.gate import close
from harness.ci.buildkite.markup import ANNOTATION_BYTES, annotation
from harness.ci.stage import Stage
from harness.ci.verdict import Suspect, decide, suspect
from harness.compare.baseline import Baseline
from harness.errors import ExitCode, MachineFault
from harness.units import GiB
from tests.buildkite.builds import commit, git, result, saved
from tests.support import write

pytestmark = pytest.mark.usefixtures("build")
LANE = "vram-job-emulated"


def stage(**options):
    return Stage([Path("job.yaml")], on="emulated", **options)


@pytest.fixture
def history(build, tmp_path, monkeypatch):
    """A shallow checkout of a pull request, whose base branch has moved on."""
    origin = tmp_path / "origin"
    git(tmp_path, "init", "--quiet", "--initial-branch", "main", "origin")
    commits = {name: commit(origin, name) for name in ("first", "base")}
    git(origin, "checkout", "--quiet", "-b", "topic")
    commits["topic"] = commit(origin, "topic")
    git(origin, "checkout", "--quiet", "main")
    commits["later"] = commit(origin, "later")
    git(".", "init", "--quiet")
    git(".", "remote", "add", "origin", origin.as_uri())
    git(".", "fetch", "--quiet", "--depth", "1", "origin", commits["topic"])
    git(".", "checkout", "--quiet", commits["topic"])
    monkeypatch.setenv("BUILDKITE_PULL_REQUEST", "7")
    return commits


@pytest.mark.parametrize(
    ("case", "compared", "code", "blamed"),
    [
        (result("a"), True, 0, None),
        (result("a"), False, 4, None),
        (result("new"), True, 4, None),
        (result("a", 2 * GiB), True, 1, Suspect("a", "weights_bytes")),
        (result("a", status="oom"), True, 1, Suspect("a", None)),
        (result("a", status="oom"), False, 1, None),
        (result("a", status="oom", marginal=True), True, 4, None),
        (result("a", 2 * GiB, "oom", marginal=True), True, 1, Suspect("a", None)),
        (result("a", status="error"), True, 1, None),
    ],
)
def test_what_is_red_what_is_soft_and_what_is_bisected(case, compared, code, blamed):
    run = saved(Path("run"), [case], [result("a")] if compared else None).run
    assert (decide(run).code, suspect(run)) == (code, blamed)


def test_a_pull_request_takes_its_merge_base_and_main_its_ancestors(history):
    assert earlier_commits() == [history["base"]]
    git(".", "checkout", "--quiet", history["later"])
    assert earlier_commits() == [history["base"], history["first"]]


def test_only_the_merge_base_will_do_and_only_a_branch_build_stores_it(history, monkeypatch):
    storing, run = stage(store=Path("store")), saved(Path("run"), [result("a")]).run
    keep(storing, storing.lanes[0], run, history["base"])
    monkeypatch.setenv("BUILDKITE_PULL_REQUEST", "false")
    keep(storing, storing.lanes[0], run, history["first"])
    assert find_baselines(storing) == ExitCode.INCONCLUSIVE
    assert f"no run of {history['base'][:10]}" in Reference.recall(LANE).note

    keep(storing, storing.lanes[0], run, history["base"])
    assert find_baselines(storing) == ExitCode.OK
    assert Reference.recall(LANE).good == history["base"]


def test_the_baseline_may_be_an_earlier_builds_artifact(history, build):
    saved(
        build.parent / history["base"] / f"artifacts/vram-runs/buildkite/{LANE}/result",
        [result("a")],
    )
    assert find_baselines(stage(find_build='echo "$VRAM_COMMIT"')) == ExitCode.OK
    assert [case.id for case in Baseline.load(Reference.recall(LANE).path).cases] == ["a"]
    assert find_baselines(stage(find_build="true")) == ExitCode.INCONCLUSIVE
    with pytest.raises(MachineFault, match="--find-build exited with 7"):
        find_baselines(stage(find_build="exit 7"))


def test_a_retried_gate_offers_one_bisect_and_a_file_to_accept_the_change(history, build):
    name = stage().lanes[0].tasks[0].case.id
    base = saved(Path("base"), [result(name)]).run
    file = write(Path(f".buildkite/baselines/{LANE}.yaml"), Baseline.of(base).to_yaml())
    assert find_baselines(stage()) == ExitCode.OK
    shards = build / f"artifacts/vram-runs/buildkite/{LANE}/shards"
    shards.mkdir(parents=True)
    shard = saved(Path("new"), [result(name, 2 * GiB)], base.cases, [name, "lost"])
    pack(shard.path, shards / "1.tar.gz")

    assert [close(stage()), close(stage())] == [ExitCode.FINDING] * 2
    [upload] = build.glob("uploads/*")
    assert f"--good {history['base']} --bad {history['topic']} -k id:{name}" in upload.read_text()
    assert "1 skipped" in (build / f"annotations/{LANE}.md").read_text()
    shutil.copy(f"vram-runs/buildkite/{LANE}/result/{file.name}", file)
    assert Baseline.load(file).cases[0].ranks[0].metrics.weights_bytes == 2 * GiB


def test_lost_shards_are_red(build):
    assert close(stage()) == ExitCode.FINDING
    assert (build / f"annotations/{LANE}.style").read_text() == "error"
    run = saved(Path("run"), [result("a"), result("b", status="skipped")], [result("a")]).run
    run.cases[1].findings = []
    assert decide(run).code == ExitCode.FINDING and "did not run" in decide(run).reason


def test_an_annotation_fits_and_its_remarks_stay_text():
    run = saved(Path("run"), []).run
    run.cases = [result(f"{n}{'é' * 300}", status="oom") for n in range(3000)]
    body = annotation(run, ["<img src=x>\n\n# title"], {}, ["echo", "</code>"])
    assert ANNOTATION_BYTES // 2 < len(body.encode()) <= ANNOTATION_BYTES
    assert body.startswith("<p><strong>&lt;img src=x&gt;  # title</strong></p>")
    assert "echo '&lt;/code&gt;'" in body
