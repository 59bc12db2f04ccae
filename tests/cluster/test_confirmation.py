"""On GPUs that pass for real ones, a regression must show in a second run."""

from pathlib import Path

import pytest

from tests.support import harness, harness_json, torch_script, write

pytestmark = pytest.mark.slow

#: Once `changed` exists, one case always grows and the other only in its next launch.
JOB = """
    name = sys.argv[1]
    grown = os.path.exists("changed") and (name == "steady" or not os.path.exists("seen"))
    if grown and name == "fluke":
        open("seen", "w").close()
    mib(400 if grown else 100)
"""


def test_only_what_both_runs_show_fails_the_gate(machine, tmp_path):
    options = {"cwd": tmp_path, **machine(2).env}
    torch_script(tmp_path / "job.py", JOB)
    write(
        tmp_path / "m.yaml",
        "{workload: {kind: command, run: '{python} job.py {n}'}, matrix: {n: [steady, fluke]}}",
    )
    harness("run", "m.yaml", "--out", "base", **options)
    write(tmp_path / "changed", "")
    run = harness_json("run", "m.yaml", "--baseline", "base", code=1, **options)

    steady, fluke = run["comparison"]["cases"]
    assert not run["emulated"]
    assert (steady["verdict"], fluke["verdict"]) == ("regressed", "same")
    assert fluke["notes"][0].startswith("Not seen in a second run")
    assert [bool(case["findings"]) for case in run["cases"]] == [True, False]
    assert len(list(Path(run["run_dir"]).glob("confirmation/cases/*/result.json"))) == 2
