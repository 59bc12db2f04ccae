"""What the emulator puts in the place of other people's libraries and programs."""

import importlib
import shutil
import subprocess
import sys

import pytest

from harness.emulator import unknown_calls
from harness.emulator.stand_ins import STAND_INS, used_stand_ins
from harness.units import GiB, MiB
from tests.emulator.conftest import workload_environment

pytestmark = pytest.mark.slow


def run(box, *command, **variables):
    environment = workload_environment(box, **variables)
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def used(box):
    return used_stand_ins(box.folder / "report")


@pytest.fixture(scope="module")
def seen(make_box, run_program):
    box = make_box("1xH100")
    (printed,) = run_program(box, "stand_ins.py")
    assert unknown_calls(box.folder / "report") == []
    return printed


def test_each_row_has_its_own_name_and_a_patch_that_exists():
    assert len({row.name for row in STAND_INS}) == len(STAND_INS)
    for file, function in (row.patch.split(".") for row in STAND_INS if row.patch):
        module = importlib.import_module(f"harness.emulator.startup.vram_stand_ins.{file}")
        assert callable(getattr(module, function))


def test_an_interpreter_starts_with_only_the_table_loaded(box):
    code = "import sys; print(*sorted(m for m in sys.modules if m.startswith('vram_stand_ins')))"
    assert run(box, sys.executable, "-c", code).stdout == "vram_stand_ins vram_stand_ins.table\n"


def test_only_those_that_took_effect_are_named(seen):
    assert seen["before"] == []
    assert {"cudnn", "host-tensors", "pinned-copies"} <= set(seen["after"])


def test_a_convolution_takes_its_output_and_none_of_the_fallbacks_buffers(seen):
    output = 8 * 64 * 128 * 128 * 4
    assert (seen["with_cudnn"], seen["benchmarked"]) == (output, output // 2)
    assert seen["without_cudnn"] == output + 64 * 9 * 128 * 128 * 4
    assert seen["channels_last"]


def test_cudnns_operations_run_forward_and_backward(seen):
    assert seen["trained"] == {
        "1d": ["ConvolutionBackward0", 2, 8, 14],
        "2d": ["ConvolutionBackward0", 2, 8, 12, 12],
        "3d": ["ConvolutionBackward0", 2, 8, 2, 8, 8],
        "transposed": ["ConvolutionBackward0", 2, 8, 32, 32],
        "batch_norm": ["CudnnBatchNormBackward0", 2, 4, 16, 16],
        "rnn": ["CudnnRnnBackward0", 5, 2, 8],
        "gru": ["CudnnRnnBackward0", 5, 2, 8],
        "lstm": ["CudnnRnnBackward0", 5, 2, 6],
    }
    assert seen["attention"] == "ScaledDotProductCudnnAttentionBackward0"
    buffers, weights = seen["flat_weights"]
    assert buffers == [weights]


def test_untouched_host_tensors_cost_nothing_and_keep_what_is_written(seen):
    assert seen["host_values"] == seen["pinned_values"] == [1, 2, 3, 4]
    assert seen["pinned_later"]
    assert seen["resident"] < 2 * GiB
    assert "can't allocate memory" in seen["beyond_any_server"]


def test_triton_times_configs_until_one_fits_and_still_takes_its_buffer(seen):
    assert seen["tuned"] == [[16, 32], 32]
    assert seen["tuning_peaks"] == [256 * MiB, 0, 256 * MiB]
    assert "triton-autotuner" in seen["after"]


@pytest.fixture
def installed_nvcc(tmp_path):
    """A compiled program of that name, off the PATH, which succeeds at anything."""
    return shutil.copy(shutil.which("true"), tmp_path / "nvcc")


def test_no_nvcc_builds_wherever_it_is(box, installed_nvcc):
    assert "release 1" in run(box, "nvcc", "--version").stdout
    assert used(box) == []
    for nvcc in ("nvcc", installed_nvcc):
        done = run(box, nvcc, "-c", "scale.cu")
        assert done.returncode == 1
        assert "does not build scale.cu" in done.stderr
        assert "limit of the emulator" in done.stderr
    assert used(box) == ["nvcc"]
    assert run(box, installed_nvcc, "-c", "scale.cu", VRAM_EMULATOR_NVCC="real").returncode == 0


def test_deep_gemm_gets_an_empty_kernel_but_never_in_a_real_gpus_cache(box, cuda, tmp_path):
    source = tmp_path / "kernel.cu"
    source.write_text("#include <deep_gemm/impls/sm90_fp8_gemm_1d2d.cuh>\n")
    (tmp_path / "emulated").mkdir()
    ours, theirs = tmp_path / "emulated/kernel.cubin", tmp_path / "kernel.cubin"
    assert run(box, "nvcc", source, "--cubin", "--output-file", ours).returncode == 0
    cuda.cuInit(0)
    library = cuda.cuLibraryLoadFromFile(..., str(ours), 0, 0, 0, 0, 0, 0)
    assert cuda.cuLibraryGetKernelCount(..., library) == 1
    assert (used(box), unknown_calls(box.folder / "report")) == (["deep-gemm-kernels"], [])
    assert run(box, "nvcc", source, "-cubin", "-o", theirs).returncode == 1
    assert not theirs.exists()


def test_nvidia_smi_answers_from_the_box(box, cuda):
    cuda.cudaSetDevice(1)
    cuda.cudaMalloc(..., GiB)
    held, profile = round(box.ledger().used_bytes(1) / MiB), box.spec.profile
    query = "--query-gpu=index,memory.total,memory.used,compute_cap,power.draw"
    assert run(box, "nvidia-smi", query, "--format=csv,noheader,nounits").stdout.splitlines() == [
        "0, 23034, 0, 8.9, [N/A]",
        f"1, 23034, {held}, 8.9, [N/A]",
    ]
    processes = run(box, "nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv")
    assert processes.stdout == f"pid, used_memory [MiB]\n{cuda.process.pid}, {held} MiB\n"
    listed = run(box, "nvidia-smi", "-L", "-i", "1").stdout
    assert listed == f"GPU 1: {profile.device_name} (UUID: {box.uuids[1]})\n"
    assert "GPU0\t X \tPHB" in run(box, "nvidia-smi", "topo", "-m").stdout
    assert "CUDA Version: 1" in run(box, "nvidia-smi").stdout
    assert run(box, "nvidia-smi", "-i", "7").returncode == 6
    assert "limit of the emulator" in run(box, "nvidia-smi", "--gpu-reset").stderr
    assert used(box) == ["nvidia-smi"]
