"""The commands, options, exit codes and JSON keys of the release are all still offered."""

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from harness.doctor import Ability, Check, Diagnosis
from harness.errors import ExitCode
from harness.gpus.profiles import load_profile
from harness.results.folder import RunFolder
from tests.release.frozen import V1, MiB, cli_json, commands, key_paths, lost, lost_keys, read
from tests.support import environ, harness, harness_json, write

COMMANDS = read(V1 / "offered/commands.json")


@pytest.fixture(scope="module")
def today():
    return commands()


def test_the_checks_allow_additions_and_notice_losses():
    old = {"a": [{"b": 1, "c": None}]}
    assert lost(old, {"a": [{"b": 1, "c": None, "d": 2}], "e": 3}) == []
    assert lost(old, {"a": [{"b": True}]}) == [".a[0].c is gone", ".a[0].b was 1 and is True"]
    assert lost(old, {"a": []})
    assert key_paths(old) == {"a", "a[].b", "a[].c"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_what_it_took_and_requires_no_more(name, today):
    old, new = COMMANDS[name], today[name]
    count = len(old["arguments"])
    assert lost(old, new | {"arguments": new["arguments"][:count]}) == []
    added = [shape for flag, shape in new["options"].items() if flag not in old["options"]]
    assert [shape for shape in added + new["arguments"][count:] if shape["required"]] == []


def test_the_script_and_the_module_are_one_command(tmp_path):
    script = [Path(sys.executable).with_name("vram-harness"), "--version"]
    version = subprocess.check_output(script, env=environ(), text=True)
    assert version.startswith("vram-harness ")
    assert harness("--version", cwd=tmp_path).stdout == version
    assert "Usage: vram-harness" in harness("-h", cwd=tmp_path).stdout


def test_exit_codes_keep_their_values():
    released = {
        "OK": 0,
        "FINDING": 1,
        "BAD_INPUT": 2,
        "MACHINE_FAULT": 3,
        "INCONCLUSIVE": 4,
        "INTERRUPTED": 130,
    }
    assert lost(released, {code.name: code.value for code in ExitCode}) == []


def test_bad_input_is_2_and_no_common_case_is_4(tmp_path):
    assert "absent.yaml" in harness("list", "absent.yaml", cwd=tmp_path, code=2).stderr
    found = cli_json("compare", V1 / "runs/base", V1 / "runs/shard-1", code=4)
    assert (found["verdict"], found["missing_cases"]) == ("unknown", ["batch=16", "batch=256"])


def test_list(tmp_path):
    found = harness_json("list", V1 / "project/job.yaml", "-k", "batch=16", cwd=tmp_path)
    released = {"cases": [{"id": "batch=16", "params": {"batch": 16, "growth": 0}}]}
    assert lost(released, found) == []


def test_explain(tmp_path):
    [log] = V1.glob("runs/base/cases/batch=256-*/logs/command.log")
    found = harness_json("explain", "-", cwd=tmp_path, stdin=log.read_text())
    assert (found["kind"], found["requested_bytes"]) == ("device_oom", 2048 * MiB)
    assert lost_keys("explain", found) == []


def test_pipeline():
    found = harness_json("pipeline", "job.yaml", cwd=V1 / "project")
    assert lost_keys("pipeline", found) == []


def test_envs_list_sees_an_environment_of_the_release(tmp_path):
    write(tmp_path / "environments/engine-1.0-0123abcd/requires.txt", "engine==1.0\n")
    found = harness_json("envs list", cwd=tmp_path, VRAM_HARNESS_CACHE=str(tmp_path))
    assert [each["requires"] for each in found["environments"]] == [["engine==1.0"]]
    assert lost_keys("envs list", found) == []


@pytest.mark.parametrize("kind", ["params", "commits", "releases"])
def test_a_bisect_has_the_keys_that_it_printed(kind):
    """A bisect prints its search after three keys of the run. A live `boundary` checks those."""
    run = json.loads(RunFolder.open(V1 / "runs" / kind).run.to_json())
    head = {key: run[key] for key in ("schema", "run_dir", "emulated")}
    assert lost_keys(f"bisect {kind}", head | run["searches"][0]) == []


def test_doctors_diagnosis_has_the_keys_that_it_printed():
    abilities = dict.fromkeys(["real", "emulated", "run", "requires"], Ability(True))
    found = Diagnosis([Check("driver", "ok", "")], abilities)
    assert lost_keys("doctor", {"ok": found.ok, **asdict(found)}) == []


def test_a_profile_has_the_keys_that_calibrate_printed():
    profile = load_profile("./calibrated.yaml", V1 / "project").model_dump()
    gone = lost_keys("calibrate", {"profile": profile})
    assert [key for key in gone if key.startswith("profile")] == []
