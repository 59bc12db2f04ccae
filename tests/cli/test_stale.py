"""A result is reused only while it still answers the question."""

import json
import signal

import pytest

import harness
from tests.bisect.repos import PRETEND, Repo, revisions
from tests.support import eventually, start_harness, write
from tests.support import harness as command

pytestmark = pytest.mark.slow

JOB = (
    "import helper, sys; open('../launches', 'a').write('x'); open(sys.argv[2], 'w').write('done')"
)


def test_resume_reuses_a_result_until_something_that_it_ran_changes(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "repo")
    repo.commit({"job.py": JOB, "helper.py": "", "sizes.txt": "1"})
    write(
        repo.path / "m.yaml", "workload: {kind: command, run: '{python} job.py sizes.txt out.txt'}"
    )
    card = write(tmp_path / "card.yaml", "extends: L4")
    monkeypatch.chdir(tmp_path)
    launches = write(tmp_path / "launches", "")

    def launched():
        before = len(launches.read_text())
        options = harness.Options("1x./card.yaml", out="run", resume=True)
        [case] = harness.run_matrix(harness.load_matrix("repo/m.yaml"), options).cases
        assert case.status == "pass"
        assert case.environment.commit == repo.git("rev-parse", "HEAD")
        return len(launches.read_text()) > before

    edits = {
        "the script": lambda: write(repo.path / "job.py", f"{JOB}  # Edited."),
        "a module": lambda: write(repo.path / "helper.py", "import os; os.getenv('BATCH')"),
        "a variable that it reads": lambda: monkeypatch.setenv("BATCH", "2"),
        "a named file": lambda: write(repo.path / "sizes.txt", "2"),
        "the commit": repo.commit,
        "the profile": lambda: write(card, "extends: L4\nmemory: {context: 900 MiB}"),
        "a variable": lambda: monkeypatch.setenv("PYTORCH_ALLOC_CONF", "expandable_segments:True"),
    }
    assert (launched(), launched()) == (True, False)
    for what, edit in edits.items():
        edit()
        assert launched(), what


def test_a_bisect_runs_a_renamed_script_and_tries_a_timeout_again(tmp_path):
    repo = Repo(tmp_path / "repo")

    def script(need):
        wait = "import os, time; time.sleep(600 * os.path.exists(os.environ['HANG']))"
        return f"{wait}\nneed = {need}\n{PRETEND}"

    good = repo.commit({"old.py": script(1)})
    culprit = repo.commit({"old.py": script(9)})
    repo.git("mv", "old.py", "new.py")
    bad = repo.commit()
    write(
        repo.path / "m.yaml", "{workload: {kind: command, run: '{python} new.py 5'}, timeout: 5s}"
    )
    hang = write(tmp_path / "hang", "")
    arguments = ["m.yaml", "--good", good, "--bad", bad, "--emulate", "2xL4", "--resume", "--json"]
    options = {"cwd": repo.path, "HANG": str(hang)}

    assert "timeout" in command("bisect", "commits", *arguments, code=4, **options).stdout
    hang.unlink()
    found = json.loads(command("bisect", "commits", *arguments, **options).stdout)
    assert revisions(found) == [culprit]


def test_a_second_run_into_a_folder_is_refused_and_an_interrupted_case_says_so(tmp_path):
    write(
        tmp_path / "m.yaml",
        "{workload: {kind: command, run: [sh, -c, 'touch up; sleep {n}']}, matrix: {n: [98, 99]}}",
    )
    arguments = ["run", "m.yaml", "--emulate", "1xL4", "--out", "run"]
    first = start_harness(*arguments, cwd=tmp_path)
    eventually((tmp_path / "up").exists)
    assert "another run is writing to run" in command(*arguments, cwd=tmp_path, code=2).stderr
    first.send_signal(signal.SIGINT)
    first.communicate(timeout=60)

    started, waiting = harness.open_run(tmp_path / "run").cases
    assert started.notes[0].startswith("Interrupted after")
    assert (tmp_path / "run" / started.folder / "logs").is_dir()
    assert waiting.notes == ["Not run."]
    assert not (tmp_path / "run/earlier").exists()
