"""Setting a box up: its folder, its build and its environment."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness.emulator import REPORT_VARIABLE, EmulatedBox, parse_box
from harness.emulator.calls import TABLE
from harness.emulator.stand_ins import used_stand_ins
from harness.emulator.wheels import find_wheels
from harness.errors import BadInput, MachineFault

pytestmark = pytest.mark.slow


def test_attaching_gives_the_same_gpus_and_a_new_box_others(box, make_box):
    assert EmulatedBox(box.spec, box.folder).uuids == box.uuids
    assert len({*box.uuids, *make_box().uuids}) == 4


@pytest.mark.parametrize("other", ["4xL4", "2xT4"])
def test_a_folder_holds_one_box(box, other):
    with pytest.raises(BadInput, match=f"other than {other}"):
        EmulatedBox(parse_box(other, Path()), box.folder)


def test_keeps_the_users_preload_and_keeps_caches_apart(box, tmp_path):
    base = {**os.environ, "LD_PRELOAD": "libm.so.6 libz.so.1", "TRITON_CACHE_DIR": str(tmp_path)}
    added = box.environment(sys.executable, base)
    assert added["LD_PRELOAD"].split(":")[:-1] == ["libm.so.6", "libz.so.1"]
    assert added["FLASHINFER_NO_DOWNLOAD"] == "1"
    assert added["TRITON_CACHE_DIR"] == str(tmp_path / "emulated/NVIDIA-L4")
    assert {"TORCHINDUCTOR_CACHE_DIR", "VLLM_CACHE_ROOT"} <= set(added)
    assert box.environment(sys.executable, base | added)["LD_PRELOAD"] == added["LD_PRELOAD"]


def test_the_preload_is_inert_in_other_programs(box):
    environment = {**os.environ, **box.environment(sys.executable, os.environ)}
    listing = ["sh", "-c", "ls -l /proc/$$/fd; cat /proc/$$/maps"]
    done = subprocess.run(listing, env=environment, capture_output=True, text=True, check=True)
    assert "libcuda-emulated.so" in done.stdout
    assert str(box.folder) not in done.stdout
    assert done.stderr == ""


def test_cuda_python_can_set_a_device_and_the_users_hook_still_runs(box, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    base = {**os.environ, "PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0,1"}
    base[REPORT_VARIABLE] = report = str(tmp_path / "report")
    code = "from cuda.bindings import runtime; print(runtime.cudaSetDevice(1)[0].name)"
    environment = base | box.environment(sys.executable, base)
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["theirs", "cudaSuccess"]
    assert used_stand_ins(report) == ["cuda-python"]
    assert [account.gpu for account in box.ledger().accounts()] == [1]


def test_threads_share_a_cold_build_in_a_folder_with_spaces(box, start, tmp_path, monkeypatch):
    monkeypatch.setenv("VRAM_HARNESS_CACHE", str(tmp_path / "my café"))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(box.environment, [sys.executable] * 2, [os.environ] * 2)
    assert first == second
    assert start(box).cudaGetDeviceCount(...) == 2


def test_a_wheels_own_copy_of_the_runtime_is_replaced_too(box, tmp_path):
    soname = f"libcudart.e8e8b82a.so.{find_wheels(sys.executable, os.environ).cuda_major}"
    (tmp_path / "vision.libs").mkdir()
    (tmp_path / "vision.libs" / soname).touch()
    base = {**os.environ, "PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0,1"}
    code = f"import ctypes; ctypes.CDLL({soname!r}).cudaSetDevice(1)"
    environment = base | box.environment(sys.executable, base)
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert [account.gpu for account in box.ledger().accounts()] == [1]


def test_the_table_of_calls_lists_what_is_modelled(box):
    folder = Path(box.environment(sys.executable, os.environ)["TRITON_LIBCUDA_PATH"])
    listing = subprocess.check_output(["nm", "-D", *folder.glob("*-emulated.so")], text=True)
    written = set(re.findall(r" T (\w+)", listing))
    table = yaml.safe_load(TABLE.read_text())
    listed = {name for library in table.values() for name in library["modelled"].split()}
    # CUDA 12 and 13 name these differently.
    assert {re.sub(r"_v\d$", "", name) for name in listed - written} <= {
        "cudaGetDeviceProperties",
        "cudaStreamGetCaptureInfo",
    }


def test_no_compiler(box, tmp_path, monkeypatch):
    monkeypatch.setenv("VRAM_HARNESS_CACHE", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(MachineFault, match=r"no-such-compiler.*build-essential"):
        box.environment(sys.executable, os.environ)


@pytest.mark.parametrize(
    ("version_file", "message"),
    [
        (None, "has no PyTorch.*pip install torch"),
        ("cuda: Optional[str] = None", "built without CUDA.*pip install torch"),
        ("cuda = '11.8'", "built for CUDA 11"),
        ("cuda = '12.6'", "without NVIDIA's lib/libcudart.so.12"),
    ],
)
def test_a_pytorch_that_will_not_do(box, tmp_path, version_file, message):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    if version_file:
        package = next(tmp_path.glob("lib/*/site-packages")) / "torch"
        package.mkdir()
        (package / "version.py").write_text(version_file)
    with pytest.raises(BadInput, match=message):
        box.environment(str(tmp_path / "bin/python"), {})


def test_not_an_interpreter(box, tmp_path):
    with pytest.raises(BadInput, match="cannot run"):
        box.environment(str(tmp_path / "python"), os.environ)
    with pytest.raises(BadInput, match="not a Python interpreter"):
        box.environment("true", os.environ)
