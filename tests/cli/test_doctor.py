import subprocess
import sys
import venv

import pytest

from harness.emulator import EmulatedBox, parse_box
from harness.units import GiB
from tests.support import environ, harness, harness_json, occupy, write

pytestmark = pytest.mark.slow


@pytest.fixture
def bare(tmp_path):
    """Variables for a machine that has neither Ray nor uv."""
    write(
        tmp_path / "site" / "sitecustomize.py", "import sys; sys.modules.update(ray=None, uv=None)"
    )
    return {"PYTHONPATH": str(tmp_path / "site")}


def checks(report):
    return {check["name"]: check for check in report["checks"]}


def answers(report):
    return {name: ability["works"] for name, ability in report["abilities"].items()}


def test_a_machine_without_gpus_can_do_all_but_real_runs(tmp_path, no_driver):
    report = harness_json("doctor", cwd=tmp_path)
    assert (report["ok"], report["mode"]) == (True, "emulated")
    assert answers(report) == {"real": False, "emulated": True, "run": True, "requires": True}
    assert "measured one tensor on 4xL4" in checks(report)["emulator"]["detail"]
    assert not any(tmp_path.iterdir())


def test_a_machine_where_everything_is_broken_gets_a_fix_for_each(tmp_path, bare, no_driver):
    venv.create(tmp_path / "env", symlinks=True)
    [site] = tmp_path.glob("env/lib/python*/site-packages")
    write(site / "torch" / "__init__.py", "")
    write(site / "torch" / "version.py", "__version__ = '2.9.0+cpu'; cuda = None")
    write(site / "vllm-0.19.0.dist-info" / "METADATA", "Name: vllm\nVersion: 0.19.0\n")
    blocked = str(write(tmp_path / "file", "") / "folder")
    broken = {"VRAM_HARNESS_CACHE": blocked, "VRAM_HARNESS_LOCK_DIR": blocked}
    broken |= {"CI": "true", "PATH": blocked, "CC": "no-cc", **bare}
    report = harness_json("doctor", "--python", "env/bin/python", cwd=tmp_path, code=3, **broken)
    assert not report["ok"] and not any(answers(report).values())
    found = checks(report)
    for name, words in {
        "driver": "CI is set; pass --emulate",
        "torch": "2.9.0+cpu is built without CUDA",
        "cache": "Set VRAM_HARNESS_CACHE",
        "locks": "Set VRAM_HARNESS_LOCK_DIR",
        "git": "apt install git",
        "compiler": "`no-cc` was not found",
        "ray": "pip install ray",
        "uv": "pip install uv",
    }.items():
        assert found[name]["status"] in ("warn", "fail")
        assert words in f"{found[name]['detail']} {found[name]['fix']}"
    assert (found["vllm"]["detail"], found["sglang"]["status"]) == ("0.19.0", "note")


def test_a_broken_driver_and_a_missing_interpreter_are_named(tmp_path, bare):
    # 18 is NVML's answer after a driver was upgraded and not reloaded.
    source = write(tmp_path / "nvml.c", "int nvmlInitWithFlags(int flags) { return 18; }")
    subprocess.run(["cc", "-shared", "-o", tmp_path / "libnvidia-ml.so.1", source], check=True)
    done = harness(
        "doctor", "--python", "[nope]", cwd=tmp_path, code=3, LD_LIBRARY_PATH=str(tmp_path), **bare
    )
    assert "the NVIDIA driver is broken" in done.stdout
    assert "there is no Python interpreter at [nope]" in done.stdout
    assert "nothing can run on real GPUs" in done.stdout


def test_sees_a_dirty_gpu_an_old_driver_and_hidden_process_ids(tmp_path, bare):
    """With the emulated driver under the harness itself, its GPUs pass for real ones."""
    write(tmp_path / "card.yaml", "{extends: L4, driver: {cuda: '11.8'}, nvml: {host_pids: true}}")
    box = EmulatedBox(parse_box("1x./card.yaml", tmp_path), tmp_path / "box")
    env = box.environment(sys.executable, environ()) | bare
    env |= {"VRAM_HARNESS_LOCK_DIR": str(tmp_path / "locks"), "CUDA_VISIBLE_DEVICES": "0"}
    with occupy(box, 0, 2 * GiB, **env):
        report = harness_json("doctor", "--real", cwd=tmp_path, **env)
    assert answers(report) == {"real": True, "emulated": None, "run": False, "requires": False}
    found = checks(report)
    assert "dirty: 2.20 GiB" in found["GPU 0"]["detail"]
    assert "newer than the driver" in found["torch"]["detail"]
    assert [found[name]["status"] for name in ("real launch", "process ids")] == ["ok", "warn"]
