"""The whole stage, played by the example script against the stand-in agent."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.buildkite.builds import check_schema
from tests.support import ROOT, environ

pytestmark = [pytest.mark.slow, pytest.mark.sampled(0)]


def test_a_regression_turns_the_gate_red_and_the_bisect_names_its_commit(tmp_path):
    script = [sys.executable, ROOT / "examples/buildkite/play.py", tmp_path]
    done = subprocess.run(script, env=environ(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    first, second = done.stdout.split("\n=== ")[1:]
    log = ["git", "-C", tmp_path / "origin", "log", "--format=%H"]
    tip, culprit, _, base = subprocess.check_output(log, text=True).split()

    assert "[warning]" in first and "no baseline" in first
    assert "vram-gate: soft-failed" in first

    assert "vram-baseline: passed" in second and "vram-gate: failed" in second
    build = tmp_path / "builds/pull-request"
    assert (build / "annotations/vram-job-emulated.style").read_text() == "error"
    annotation = (build / "annotations/vram-job-emulated.md").read_text()
    assert f"the run of {base[:10]}" in annotation and "128 MiB" in annotation

    offered = yaml.safe_load((build / "uploads/2.yml").read_text())
    check_schema(offered)
    question = f"--good {base} --bad {tip} -k id:batch=64 --metric peak_allocated_bytes"
    assert question in offered["steps"][0]["commands"][0]
    artifacts = build / "artifacts/vram-runs/buildkite/vram-job-emulated"
    [search] = json.loads((artifacts / "bisect/run.json").read_text())["searches"]
    assert [each["revision"] for each in search["culprits"]] == [culprit]
    assert culprit[:10] in (build / "annotations/vram-job-emulated-bisect.md").read_text()
    assert {"report.html", "junit.xml"} <= {file.name for file in artifacts.glob("result/*")}
