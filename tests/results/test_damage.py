"""A run folder that a disk, a download or an editor has damaged."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness.cli import app
from harness.errors import BadInput
from tests.report import samples

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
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
    """The exit codes. Any error but BadInput, which is printed as a message, is raised."""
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
    codes = []
    for command in commands:
        with suppress(BadInput):
            codes.append(CliRunner().invoke(app, command, catch_exceptions=False).exit_code)
    (folder / "baseline.yaml").unlink(missing_ok=True)
    return codes


def test_the_whole_run_is_read(tmp_path):
    assert read_in_every_way(tmp_path, WHOLE.encode()) == [0] * 6


@SEEDED
@example(("searches", 0, "boundaries", 0, "first_fail"), "")
@example(("searches", 2, "probes", 2, "params"), {})
@given(st.sampled_from(list(places(json.loads(WHOLE)))), st.sampled_from([*WRONG, REMOVED]))
def test_a_wrong_value_anywhere_gets_a_result_or_a_message(tmp_path, place, value):
    document = parent = json.loads(WHOLE)
    for key in place[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    assert set(read_in_every_way(tmp_path, json.dumps(document).encode())) <= {0, 1, 4}


@pytest.mark.parametrize("data", [b"", b"\0" * 4096, WHOLE.encode()[:5000]], ids=len)
def test_a_file_that_was_cut_short_is_refused(tmp_path, data):
    assert read_in_every_way(tmp_path, data) == []
