import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.ci.artifacts import pack
from harness.ci.buildkite.baselines import Reference, earlier_commits, find_baselines, keep
from harness.ci.buildkite.gate import close
from harness.ci.buildkite.markup import ANNOTATION_BYTES, annotation
from harness.ci.stage import Stage
from harness.ci.verdict import Suspect, decide, suspect
from harness.compare.baseline import Baseline
from harness.errors import ExitCode, MachineFault
from harness.units import GiB
from tests.buildkite.builds import check_schema, commit, git, result, saved
from tests.support import environ, harness, write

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


def test_a_failed_fetch_never_passes_for_a_merge_base(history, monkeypatch):
    git(".", "fetch", "--quiet", "--unshallow", "origin", "main")
    git(".", "update-ref", "refs/remotes/origin/main", history["first"])
    git(".", "remote", "set-url", "origin", "/gone")
    with pytest.raises(MachineFault, match="cannot fetch the history"):
        find_baselines(stage(store=Path("store")))

    # Neither a committed baseline nor the main branch itself needs a merge base.
    base = Baseline.of(saved(Path("base"), [result("a")]).run).to_yaml()
    write(Path(f".buildkite/baselines/{LANE}.yaml"), base)
    assert find_baselines(stage(store=Path("store"))) == ExitCode.OK
    assert Reference.recall(LANE).good is None
    monkeypatch.setenv("BUILDKITE_PULL_REQUEST", "false")
    monkeypatch.setenv("BUILDKITE_BRANCH", "main")
    assert earlier_commits() == [history["base"], history["first"]]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a checkout away")
def test_a_step_reads_a_checkout_that_another_user_owns(history, tmp_path):
    """As root does in a container."""
    saved(tmp_path / "store" / history["base"] / LANE, [result("a")])
    subprocess.run(["chown", "-R", "12345", "."], check=True)
    options = ["job.yaml", "--on", "emulated", "--store", tmp_path / "store"]
    done = harness("buildkite", "baseline", *options, cwd=".", GIT_CONFIG_GLOBAL=os.devnull)
    assert f"the run of {history['base'][:10]}" in done.stdout


def test_find_build_is_asked_once_a_commit_and_under_fifty_times_a_minute(monkeypatch):
    git(".", "init", "--quiet", "--initial-branch", "main")
    for number in range(55):
        commit(".", str(number))
    command = 'echo "$VRAM_COMMIT" >> asked'
    monkeypatch.setattr("time.sleep", lambda s: os.system(f"echo {s} >> asked"))
    assert find_baselines(Stage([Path("job.yaml")], find_build=command)) == ExitCode.INCONCLUSIVE
    clock, times = 0, {}
    for line in Path("asked").read_text().split():
        assert line not in times
        if len(line) == 40:
            times[line] = clock
        else:
            clock += float(line)
    assert len(times) == 50 and sum(time <= 60 for time in times.values()) <= 40


def test_a_damaged_or_empty_run_is_no_baseline_and_a_missing_store_is_named(history):
    storing = stage(store=Path("store"))
    assert find_baselines(storing) == ExitCode.INCONCLUSIVE
    assert "in a container, mount it" in Reference.recall(LANE).note
    folder = saved(Path("store", history["base"], LANE), [])
    assert find_baselines(storing) == ExitCode.INCONCLUSIVE
    write(folder.path / "run.json", "{")
    assert find_baselines(storing) == ExitCode.INCONCLUSIVE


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
    # Whatever depends on the gate depends on its uploads too, so none of them may wait for anyone.
    [offer] = yaml.safe_load(upload.read_text())["steps"]
    check_schema({"steps": [offer]})
    for retries in (0, 1):
        env = environ(BUILDKITE_RETRY_COUNT=str(retries))
        subprocess.run(["sh", "-ec", *offer["commands"]], env=env, check=True)
        assert len(list(build.glob("uploads/*"))) == 1 + retries
    bisect = (build / "uploads/1.yml").read_text()
    check_schema(yaml.safe_load(bisect))
    assert f"--good {history['base']} --bad {history['topic']} -k id:{name}" in bisect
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
