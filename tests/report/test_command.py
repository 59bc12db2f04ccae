from xml.etree import ElementTree

from harness.results.model import Finding
from tests.report import samples
from tests.support import harness, write


def saved(folder, run):
    return write(folder / "run.json", run.to_json()).parent


def test_a_report_needs_only_the_run_folder(tmp_path):
    for name in ("torch", "ray", "pynvml"):
        write(tmp_path / "absent" / f"{name}.py", "raise ImportError")
    folder = saved(tmp_path / "run", samples.awkward(samples.MARKUP))
    bare = {"PYTHONPATH": str(tmp_path / "absent"), "PYTHONIOENCODING": "ascii"}
    printed = harness("report", folder, "--format", "junit", cwd=tmp_path, **bare).stdout
    assert ElementTree.fromstring(printed).get("name") == samples.MARKUP
    assert not harness("report", folder, "--output", "new/r.html", cwd=tmp_path, **bare).stdout
    assert "<h1>1 of 2 cases failed</h1>" in (tmp_path / "new/r.html").read_text("utf-8")


def test_a_baseline_replaces_the_comparison_that_the_run_was_made_with(tmp_path):
    run = samples.run([samples.case({"dp": 1})])
    run.cases[0].findings = [Finding(kind="regression", message="graph_bytes rose")]
    folder = saved(tmp_path / "run", run)
    printed = harness("report", folder, "--baseline", folder, cwd=tmp_path).stdout
    assert printed.startswith("### The case fits")
    assert "Against the baseline: 1 unchanged." in printed


def test_a_mistake_is_named(tmp_path):
    assert "not a run folder" in harness("report", tmp_path, cwd=tmp_path, code=2).stderr
    folder = saved(tmp_path / "run", samples.run())
    refused = harness("report", folder, "--output", folder, cwd=tmp_path, code=2)
    assert f"cannot write {folder}" in refused.stderr
