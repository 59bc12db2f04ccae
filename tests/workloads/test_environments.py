import pytest

from tests.support import by_param, harness, harness_json, log_of, write
from tests.workloads.index import serve, wheel

pytestmark = pytest.mark.slow

UPLOADS = [
    ("2024-01-01", wheel("helper", "1.0", "")),
    ("2024-02-01", wheel("engine", "0.9", "", ["helper"])),
    ("2024-03-01", wheel("helper", "2.0", "")),
    ("2024-04-01", wheel("engine", "0.10", "", ["helper"])),
]
MATRIX = """
    workload:
      kind: command
      requires: ["engine=={version}"]
      run: [python, -c, "import engine, helper; print(engine.VERSION, helper.VERSION)"]
    matrix: {version: [0.9, 0.10]}
"""


def test_a_version_is_an_axis_with_the_dependencies_of_its_day(tmp_path):
    write(tmp_path / "m.yaml", MATRIX)
    options = {"cwd": tmp_path, "VRAM_HARNESS_CACHE": str(tmp_path / "cache"), "UV_NO_CACHE": "1"}
    with serve(UPLOADS) as index:
        options["UV_DEFAULT_INDEX"] = index
        arguments = ["m.yaml", "--emulate", "2xL4", "--out", "run"]
        run = harness_json("run", *arguments, **options)
        missing = harness("run", *arguments, "--set", "version=7", code=2, **options)
    logs = [log_of(run, case, "command") for case in by_param(run, "version").values()]
    assert logs == ["0.9 1.0\n", "0.10 2.0\n"]
    assert "engine==7" in missing.stderr

    # The index is gone: cached environments need none, and neither do finished cases.
    assert harness_json("run", *arguments, "--resume", **options)["cases"] == run["cases"]

    harness("envs", "prune", "engine==0.9", **options)
    harness("envs", "prune", **options)
    listed = harness_json("envs list", **options)["environments"]
    assert [each["requires"] for each in listed] == [["engine==0.10"]]
