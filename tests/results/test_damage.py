"""A run folder that a disk, a download or an editor has damaged."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness import open_run
from harness.cli import app
from harness.errors import BadInput
from tests.report import samples

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
WRONG = [None, -1, 0, 10**30, 0.5, "", "x", True, [], {}, [None]]
REMOVED = object()


def whole():
    run, _ = samples.gated()
    run.cases = run.cases[:2] + [case for case in run.cases if case.failure][:1]
    run.searches = [samples.boundary(), samples.params(), samples.commits()]
    return run.to_json()


WHOLE = whole()


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def read_in_every_way(folder, data):
    """Each command's exit code, or its message if it refuses the run. A crash is raised."""
    for name, content in (("good", WHOLE.encode()), ("bad", data)):
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "run.json").write_bytes(content)
    good, bad = str(folder / "good"), str(folder / "bad")
    commands = [
        ["compare", good, bad],
        ["compare", bad, good],
        ["baseline", bad, "--output", str(folder / "baseline.yaml")],
        *(["report", bad, "--format", form] for form in ("markdown", "junit", "html")),
    ]
    answers = []
    for command in commands:
        try:
            answers.append(CliRunner().invoke(app, command, catch_exceptions=False).exit_code)
        except BadInput as error:
            answers.append(str(error))
    (folder / "baseline.yaml").unlink(missing_ok=True)
    return answers


def edited(place, value):
    document = parent = json.loads(WHOLE)
    for key in place[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return json.dumps(document).encode()


def test_the_whole_run_is_read(tmp_path):
    assert read_in_every_way(tmp_path, WHOLE.encode()) == [0] * 6


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("cases", 1, "status"), "fine", "cases.1.status"),
        (("cases", 0, "ranks", 0, "metrics", "graph_bytes"), "x", "ranks.0.metrics.graph_bytes"),
        (("searches", 0, "boundaries", 0, "first_fail"), "", "is not a number"),
        (("searches", 0, "boundaries", 0, "first_fail"), -1, "a boundary was never run"),
        (("searches", 1, "causes", 0), "x", "a cause is not among the settings"),
        (("searches", 2, "metric"), "x", "there is no metric x"),
        (("searches", 2, "probes", 2, "params"), {}, "a probe has no revision"),
        (("searches", 2, "culprits", 0, "before"), None, "a step lacks a side"),
        (("comparison", "cases", 1, "changes", 0, "base"), None, "a change has no figure"),
        (("schema",), 2, "Upgrade vram-harness"),
    ],
)
def test_every_command_refuses_a_wrong_value_and_says_which(tmp_path, place, value, message):
    [answer] = set(read_in_every_way(tmp_path, edited(place, value)))
    assert message in answer
    assert str(tmp_path / "bad") in answer


@pytest.mark.slow
@SEEDED
@given(st.sampled_from(list(places(json.loads(WHOLE)))), st.sampled_from([*WRONG, REMOVED]))
def test_a_run_that_opens_can_be_read_by_every_command(tmp_path, place, value):
    answers = read_in_every_way(tmp_path, edited(place, value))
    try:
        open_run(tmp_path / "bad")
    except BadInput as error:
        assert set(answers) == {str(error)}
    else:
        assert answers[3:] == [0, 0, 0]
        assert set(answers[:2]) <= {0, 1, 4}


@pytest.mark.parametrize("data", [b"", b"\0" * 4096, WHOLE.encode()[:5000]], ids=len)
def test_a_file_that_was_cut_short_is_refused(tmp_path, data):
    [answer] = set(read_in_every_way(tmp_path, data))
    assert "run.json is damaged" in answer
