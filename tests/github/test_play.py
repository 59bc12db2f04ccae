"""The whole workflow, played from its own YAML by the example's runner."""

import json
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest

from examples.ci_history import MATRIX, add_regression, commit, git, start_main
from examples.github.play import HARNESS, add_workflow, offered_inputs
from examples.github.runner import WorkflowRun
from examples.github.service import GitHub

pytestmark = pytest.mark.slow

BRANCH = "a$(touch${IFS}pwned)`id`'\";##${{github.token}}"
NAME = "${{ github.token }} ##[error]name <b>"
VALUE = "##[error]value $(id)"


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A push to main, and then a fork's pull request that regresses."""
    matrix = MATRIX.replace("name: job", f"name: {json.dumps(NAME)}")
    matrix = matrix.replace('"{batch}"', '"{batch}", "{x}"').replace(
        "[64]", f"[64], x: [{VALUE!r}]"
    )
    with closing(GitHub(tmp_path_factory.mktemp("github"))) as github:
        start_main(github.origin, matrix)
        add_workflow(github.origin, "--on", "emulated", "--harness", HARNESS)
        push = WorkflowRun(github, "push", "main").play()
        add_regression(github.origin, BRANCH)
        # Main moves on, which shifts the line in the merge commit but not in the diff.
        git(github.origin, "checkout", "main")
        commit(github.origin, "Later", "job.py", "#\n" + (github.origin / "job.py").read_text())
        request = WorkflowRun(github, "pull_request", BRANCH, fork=True).play()
        yield SimpleNamespace(github=github, push=push, request=request)


def files_of(run, name):
    [artifact] = (each for each in run.github.artifacts_of(run.id) if each["name"] == name)
    return zipfile.ZipFile(run.github.file_of(artifact))


def test_main_is_green_and_says_that_it_had_no_baseline(played):
    assert played.push.conclusion == "success"
    [(level, _, message)] = played.push.commands
    assert level == "warning" and "no baseline" in message


def test_the_pull_request_is_red_on_the_guilty_line(played):
    run = played.request
    assert run.conclusion == "failure" and run.results["vram-gate"]["result"] == "failure"
    (level, place, message), (_, _, verdict) = run.commands
    assert (level, place["file"], place["line"]) == ("error", "job.py", "6")
    assert "128 MiB more" in message and NAME in verdict
    summary = run.summaries["vram-gate"]
    assert f"the run of {played.push.context['sha'][:10]}" in summary and "&lt;b&gt;" in summary
    names = {name.rpartition("/")[2] for name in files_of(run, "vram-report").namelist()}
    assert {"report.html", "junit.xml", "run.tar.gz"} <= names
    assert not [each for each in run.github.artifacts_of(run.id) if "-run-" in each["name"]]


@pytest.mark.sampled(0)
def test_the_offered_bisect_names_the_commit(played):
    inputs = offered_inputs(played.request.summaries["vram-gate"]) | {"bad": BRANCH}
    run = WorkflowRun(played.github, "workflow_dispatch", "main", inputs).play()
    ran = [name for name, job in run.results.items() if job["result"] != "skipped"]
    assert ran == [f"{inputs['lane']}-bisect"] and run.conclusion == "success"
    culprit = git(played.github.origin, "rev-parse", f"refs/heads/{BRANCH}~")
    [search] = json.loads(files_of(run, "vram-bisect").read("run.json"))["searches"]
    assert [each["revision"] for each in search["culprits"]] == [culprit]
    assert culprit[:10] in run.summaries[ran[0]] and run.commands == []
    assert not list(played.github.home.rglob("pwned"))


@pytest.mark.sampled(0)
def test_a_new_oom_is_annotated_where_the_checkout_asked_for_the_memory(played):
    origin = played.github.origin
    git(origin, "checkout", "-b", "huge", played.push.context["sha"])
    layer = 'head = torch.nn.Linear(\n    1 << 17, 1 << 17, device="cuda"\n)\n'
    commit(origin, "Add a head", "job.py", (origin / "job.py").read_text() + layer)
    run = WorkflowRun(played.github, "pull_request", "huge").play()
    (_, place, message), _ = run.commands
    assert (run.conclusion, place["file"], place["line"]) == ("failure", "job.py", "7")
    assert "ran out of memory asking for 64" in message


@pytest.mark.sampled(0)
def test_a_pull_request_whose_base_has_no_run_fails_softly_until_it_has(played):
    git(played.github.origin, "checkout", "-b", "harmless", "main")
    commit(played.github.origin, "Describe it", "README.md", "A job.\n")
    run = WorkflowRun(played.github, "pull_request", "harmless").play()
    assert (run.conclusion, run.results["vram-inconclusive"]["result"]) == ("success", "failure")

    push = WorkflowRun(played.github, "push", "main").play()
    assert push.conclusion == "success" and push.commands == []
    run.play()
    assert run.results["vram-inconclusive"]["result"] == "skipped"
    assert "passed." in run.summaries["vram-gate"]
