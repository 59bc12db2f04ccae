"""The baseline job, the gate and the bisect's inputs, on made-up results."""

import json
import zipfile
from pathlib import Path

import pytest

from examples.github.runner import obey
from examples.github.service import FORK_ID, READS_ACTIONS, REPOSITORY, REPOSITORY_ID
from harness.ci.artifacts import pack
from harness.ci.github import close, find_baselines, run_bisect
from harness.ci.github.baselines import chosen
from harness.ci.stage import Stage
from harness.errors import BadInput, MachineFault
from harness.results.changes import Growth, LineRow
from harness.units import GiB, MiB
from tests.buildkite.builds import commit, git, result, saved
from tests.support import write

LANE, REAL = "vram-job-emulated", "vram-job-real-1gpu"
HOME = Path("vram-runs/github", LANE)
MATRIX = "name: job\nemulate: 1xL4\nworkload: {kind: command, run: [echo]}\n"
ODD = "a\n::error::b ##[add-mask]c %0A,d"


def stage(on="emulated"):
    return Stage([Path("job.yaml")], on=on, ci="github")


@pytest.fixture
def event(github, tmp_path, monkeypatch):
    def happen(name, **payload):
        monkeypatch.setenv("GITHUB_EVENT_NAME", name)
        write(tmp_path / "event.json", json.dumps(payload))

    told = {
        "API_URL": github.url,
        "TOKEN": READS_ACTIONS,
        "REPOSITORY": REPOSITORY,
        "REPOSITORY_ID": REPOSITORY_ID,
        "SERVER_URL": "https://github.example",
        "RUN_ID": 9,
        "WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/memory.yml@refs/pull/1/merge",
        "EVENT_PATH": tmp_path / "event.json",
        "OUTPUT": tmp_path / "output",
        "STEP_SUMMARY": tmp_path / "summary",
    }
    for name, value in told.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))
    fork = {"base": {"ref": "main"}, "head": {"repo": {"full_name": "someone/engine"}}}
    happen("pull_request", pull_request=fork)
    return happen


@pytest.fixture(autouse=True)
def commits(event, tmp_path, monkeypatch):
    """A checkout of a pull request, whose base branch has moved on."""
    monkeypatch.chdir(write(tmp_path / "checkout/job.yaml", MATRIX).parent)
    git(".", "init", "--quiet")
    made = {name: commit(".", name) for name in ("first", "base", "later")}
    git(".", "update-ref", "refs/remotes/origin/main", "HEAD")
    git(".", "checkout", "--quiet", made["base"])
    return made | {"topic": commit(".", "topic")}


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    """Its exit code, whether it is inconclusive, its summary and the commands in its log."""

    def judge(judged=None, **results):
        needs = {"vram-baseline": "success", LANE: "success"} | results
        monkeypatch.setenv("VRAM_NEEDS", json.dumps({k: {"result": v} for k, v in needs.items()}))
        output, summary = write(tmp_path / "output", ""), write(tmp_path / "summary", "")
        code = close(judged or stage())
        commands = list(obey(capsys.readouterr().out.split("\n")))
        return code, "inconclusive=true" in output.read_text(), summary.read_text(), commands

    return judge


def leave_run(github, sha, head=None, owner=REPOSITORY_ID):
    run = {"id": len(github.artifacts), "head_sha": head or sha, "head_repository_id": owner}
    with zipfile.ZipFile(github.add_artifact(f"vram-run-{sha}", run), "w") as zipped:
        if owner == REPOSITORY_ID:
            text = saved(github.home / str(run["id"]), [result("default")]).run.to_json()
            zipped.writestr(f"{sha}/{LANE}/run.json", text)


def leave_shard(cases, against=None, lines=(), roster=()):
    folder = saved(Path("../shard"), cases, against, roster)
    for part in folder.run.comparison.cases if lines else ():
        part.growth = Growth(lines=lines)
    folder.finish(cases)
    (HOME / "shards").mkdir(parents=True, exist_ok=True)
    pack(folder.path, HOME / "shards/1.tar.gz")


def test_only_this_repositorys_own_run_of_the_merge_base_will_do(github, commits):
    for name in ("first", "later"):
        leave_run(github, commits[name])
    leave_run(github, commits["base"], head=commits["topic"])
    assert find_baselines(stage()) == 0 and chosen(HOME).path is None
    assert f"no run of {commits['base'][:10]}" in chosen(HOME).note

    leave_run(github, commits["base"])
    own = github.artifacts[-1]
    for _ in range(120):
        leave_run(github, commits["base"], owner=FORK_ID)
    github.requests.clear()
    find_baselines(stage())
    assert chosen(HOME).good == commits["base"] and chosen(HOME).path.is_file()
    assert [url.split("/")[-2] for url in github.requests if "zip" in url] == [str(own["id"])]

    own["expired"] = True
    find_baselines(stage())
    assert chosen(HOME).path is None and "expired" in chosen(HOME).note


def test_a_push_takes_the_nearest_run_and_asks_once_for_each_commit(github, commits, event):
    event("push")
    git(".", "checkout", "--quiet", commits["later"])
    leave_run(github, commits["first"])
    find_baselines(stage("both"))
    assert chosen(HOME).good == commits["first"] and len(github.requests) == 3


def test_a_refusal_is_not_taken_for_a_missing_baseline(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_TOKEN", "another")
    with pytest.raises(MachineFault, match=r"403.*actions: read"):
        find_baselines(stage())
    [(level, _, message)] = obey(capsys.readouterr().out.split("\n"))
    assert level == "error" and "403" in message


def test_a_branch_that_is_older_than_the_matrix_is_told_to_rebase():
    Path("job.yaml").unlink()
    with pytest.raises(BadInput, match="merge or rebase"):
        find_baselines(stage())


@pytest.mark.parametrize("job", ["vram-baseline", LANE])
@pytest.mark.parametrize("ending", ["failure", "cancelled", "skipped"])
def test_a_job_that_did_not_pass_is_red_though_an_earlier_attempt_did(gate, job, ending):
    leave_shard([result("default")], [result("default")])
    code, _, summary, _ = gate(**{job: ending})
    assert code == 1 and f'{job} ended as "{ending}"' in summary


def test_lost_cases_are_red_and_leave_no_baseline(gate, event):
    event("push")
    assert gate()[0] == 1
    leave_shard([])
    assert gate()[0] == 1
    leave_shard([result("a")], [result("a")], roster="ab")
    assert gate()[0] == 1 and not list(Path("vram-runs/github/store").iterdir())


def test_no_baseline_is_inconclusive_and_only_a_branch_leaves_one(gate, event, commits, capsys):
    leave_shard([result("default")])
    find_baselines(stage())
    capsys.readouterr()
    code, inconclusive, summary, [(level, _, message)] = gate()
    assert "Baseline file" in summary and "commit the baseline file" not in summary
    assert (code, inconclusive, level) == (0, True, "warning") and "no baseline" in message
    kept = Path("vram-runs/github/store", commits["topic"], LANE, "run.json")
    assert not kept.exists()
    event("push")
    gate()
    assert kept.exists()


def test_only_a_fork_may_go_without_its_real_lane(gate, event):
    leave_shard([result("default")], [result("default")])
    code, inconclusive, summary, _ = gate(stage("both"), **{REAL: "skipped"})
    assert (code, inconclusive) == (0, False) and "fork's code is kept off" in summary
    assert gate(stage("real"), **{REAL: "skipped"})[:2] == (0, True)
    code, _, summary, _ = gate(stage("both"))
    assert code == 1 and f"no job {REAL}, so generate it again" in summary
    event("push")
    assert gate(stage("both"), **{REAL: "skipped"})[0] == 1


def test_lines_are_found_in_the_checkout_and_users_text_stays_text(gate):
    def row(file, line, source):
        return LineRow(file=file, line=line, function="f", source=source, bytes=(99 - line) * MiB)

    odd = "src/engine/a,b::c%0A.py"
    write(Path(odd), "".join(f"x{n} = 1\n" for n in range(1, 20)))
    git(".", "add", ".")
    lines = [row("library.py", 1, "x1 = 1"), row(odd, 1, "another release's line")]
    lines += [row(odd.removeprefix("src/"), n, f"x{n} = 1") for n in range(2, 20)]
    leave_shard([result(ODD, 2 * GiB)], [result(ODD)], lines)

    code, _, _, commands = gate()
    assert code == 1 and [level for level, _, _ in commands] == ["error"] * 9
    places = [(properties["file"], int(properties["line"])) for _, properties, _ in commands[:-1]]
    assert places == [(odd, n) for n in range(2, 10)]
    assert f"97 MiB more than in the baseline, in case {ODD}." in commands[0][2]


def test_the_summary_fits(gate, monkeypatch):
    monkeypatch.setattr("harness.ci.github.runner.SUMMARY_BYTES", 5000)
    leave_shard([result(f"{n}{'é' * 90}", status="oom") for n in range(30)])
    summary = gate(stage("both"), **{REAL: "skipped"})[2]
    assert len(summary.encode()) <= 5000 and "Cut here" in summary and "job, real" in summary


@pytest.mark.parametrize(
    "inputs",
    [{"case": ODD}, {"case": "a or b"}, {"good": ODD}, {"good": "--output=x"}, {"good": "$(id)"}],
)
def test_a_bisects_inputs_are_checked_and_only_ever_quoted(inputs, event, commits, capsys):
    event("workflow_dispatch", inputs={"case": "default", "good": commits["base"]} | inputs)
    with pytest.raises(BadInput) as raised:
        run_bisect(LANE, ["job.yaml"])
    log = f"{capsys.readouterr().out}error: {raised.value}"
    assert list(obey(log.split("\n"))) == [("error", {"title": "GPU memory"}, str(raised.value))]
