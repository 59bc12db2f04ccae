"""`bisect commits` as a user runs it."""

import json
import signal
from pathlib import Path

import pytest

from tests.bisect.repos import PRETEND, Repo, revisions
from tests.support import eventually, harness, harness_json, start_harness, write

pytestmark = pytest.mark.slow

MiB = 1 << 20
MODEL = """\
import torch
def run(batch):
    weights = torch.empty({weights} << 20, dtype=torch.uint8, device="cuda")
    logits = torch.empty(batch * {logits} << 20, dtype=torch.uint8, device="cuda")
    cache = torch.empty({cache} << 20, dtype=torch.uint8, device="cuda")
"""


def model(weights=100, logits=100, cache=100):
    return {"src/engine/__init__.py": MODEL.format(weights=weights, logits=logits, cache=cache)}


def bisect(repo, good, bad, *more, emulate="2xL4"):
    options = ["--repo", repo.path, "--good", good, "--bad", bad, "--emulate", emulate]
    return ["m.yaml", *options, "--out", "run", *more]


def test_the_oom_the_largest_growth_and_the_growth_behind_the_oom(tmp_path):
    repo = Repo(tmp_path / "my engine")
    good = repo.commit(model())
    largest = repo.commit(model(16000), "[bold]Keep[/] a {copy} \x1b[2J")
    tipping = repo.commit(model(16000, 2000))
    behind = repo.commit(model(16000, 2000, 600))
    # The script's own folder comes before PYTHONPATH, and holds a copy that never changes.
    write(tmp_path / "engine/__init__.py", "def run(batch): pass")
    write(tmp_path / "job.py", "import engine, sys; engine.run(int(sys.argv[1]))")
    write(
        tmp_path / "m.yaml",
        "{workload: {kind: command, run: '{python} job.py {batch}'}, params: {batch: 4}}",
    )
    done = harness("bisect", "commits", "--json", *bisect(repo, good, behind), cwd=tmp_path)
    found = json.loads(done.stdout)

    assert revisions(found) == [tipping, largest, behind]
    tip, most, last = found["culprits"]
    assert [each["changes_status"] for each in found["culprits"]] == [True, False, False]
    assert [each["largest"] for each in found["culprits"]] == [False, True, False]
    assert (tip["failed_at"]["file"], tip["failed_at"]["line"]) == ("src/engine/__init__.py", 4)
    assert (last["setting"], last["delta"]) == ({"batch": 1}, -500 * MiB)
    lines = [each["growth"]["lines"][0] for each in (most, tip, last)]
    assert [(row["line"], row["bytes"] // MiB) for row in lines] == [
        (3, 15900),
        (4, 1900),
        (5, 500),
    ]
    assert "[bold]Keep[/] a {copy} \\x1b[2J" in done.stderr
    [saved] = json.loads((tmp_path / "run/run.json").read_text())["searches"]
    assert saved["culprits"] == found["culprits"]


def test_a_killed_bisect_leaves_the_repository_alone_and_resumes(tmp_path):
    repo = Repo(tmp_path / "repo")
    stall = tmp_path / "stall"
    job = "import os, time\nfrom size import need\n"
    job += f"if need == 3 and os.path.exists({str(stall)!r}):\n"
    job += f"    open({str(stall)!r}, 'w').write(os.getcwd()); time.sleep(300)\n"
    commits = [repo.commit({"size.py": f"need = {need}"}) for need in (1, 2, 3, 8, 9)]
    # The matrix and the script are untracked, and the user's own size.py has been edited.
    write(repo.path / "job.py", job + PRETEND)
    write(repo.path / "m.yaml", "workload: {kind: command, run: '{python} job.py 5'}")
    write(repo.path / "size.py", "need = 0")
    write(repo.path / ".git/hooks/post-checkout", f"#!/bin/sh\ntouch {stall}.hook").chmod(0o755)
    before = repo.contents()
    arguments = [*bisect(repo, commits[0], commits[-1]), "--out", tmp_path / "run"]

    write(stall, "")
    with start_harness("bisect", "commits", *arguments, cwd=repo.path) as process:
        work_tree = Path(eventually(stall.read_text, 120))
        process.send_signal(signal.SIGKILL)
    stall.unlink()
    found = harness_json("bisect commits", *arguments, "--resume", cwd=repo.path)

    assert revisions(found) == [commits[3]]
    assert [probe["reused"] for probe in found["probes"]][:3] == [True, True, False]
    assert found["launches"] == len(found["probes"]) - 2
    assert repo.contents() == before
    eventually(lambda: not work_tree.exists())


def test_builds_a_patch_and_a_merge(tmp_path):
    repo = Repo(tmp_path / "repo")
    job = "from built import need\n" + PRETEND
    good = repo.commit({"need.txt": "need = 1", "job.py": "crash\n" + job})
    repo.git("switch", "-qc", "fix")
    fix = repo.commit({"job.py": job})
    repo.git("switch", "-qc", "feature", good)
    repo.commit()
    culprit = repo.commit({"need.txt": "need = 9"})
    repo.commit()
    repo.git("switch", "-q", "main")
    unbuildable = repo.commit({"broken": ""})
    repo.git("rm", "-q", "broken")
    repo.commit()
    merge = repo.merge("feature")
    write(tmp_path / "fix.patch", repo.git("show", fix).replace("\n", "\r\n") + "\r\n")
    write(tmp_path / "m.yaml", "workload: {kind: command, run: '{python} {checkout}/job.py 5'}")
    build = 'test ! -e broken && cp {checkout}/need.txt "$(echo ${VIRTUAL_ENV}/lib/*/*s)"/built.py'

    arguments = bisect(repo, good, merge, "--build", build, "--apply", "fix.patch")
    found = harness_json("bisect commits", *arguments, cwd=tmp_path)
    assert [(each["revision"], each["merge"]) for each in found["culprits"]] == [(culprit, merge)]
    skipped = [p["params"]["revision"] for p in found["probes"] if p["status"] == "skipped"]
    assert skipped == [unbuildable]
    assert found["launches"] == len(found["probes"]) - 1


def test_commits_that_do_not_run_are_named_when_they_hide_the_answer(tmp_path):
    repo = Repo(tmp_path / "repo")
    texts = ("need = 1", "need = (", "need = ((", "need = 9", "need = 8")
    commits = [repo.commit({"job.py": text + PRETEND}) for text in texts]
    write(tmp_path / "m.yaml", "workload: {kind: command, run: '{python} {checkout}/job.py 5'}")
    found = harness_json("bisect commits", *bisect(repo, commits[0], "HEAD"), cwd=tmp_path, code=4)
    assert found["culprits"] == []
    assert revisions(found["hidden"][0], "candidates") == commits[1:4]


def test_a_workload_that_never_sees_the_commit_is_an_error(tmp_path):
    repo = Repo(tmp_path / "repo")
    good, bad = (repo.commit({"size.py": f"need = {need}"}) for need in (1, 9))
    write(tmp_path / "m.yaml", "workload: {kind: command, run: '{python} -c pass'}")
    done = harness("bisect", "commits", *bisect(repo, good, bad), cwd=tmp_path, code=2)
    assert "read nothing of the commit" in done.stderr


def test_several_cases_need_a_choice(tmp_path):
    write(tmp_path / "m.yaml", "{workload: {kind: command, run: 'echo {n}'}, matrix: {n: [1, 2]}}")
    arguments = bisect(Repo(tmp_path / "repo"), "a", "b")
    done = harness("bisect", "commits", *arguments, cwd=tmp_path, code=2)
    assert "-k or --set from n=1, n=2" in done.stderr
