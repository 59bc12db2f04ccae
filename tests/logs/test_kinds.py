import pytest

from harness.diagnosis.logs import explain_text
from harness.results.failure import Holders
from harness.units import GiB, MiB
from tests.logs.samples import BARE, BY_KIND, OOM, OOM_FIGURES, figures, prefixed, traceback

STARTUP = (
    "Starting to load model tiny...\n"
    "Model loading took 6.00 GiB and 1.5 seconds\n"
    "Available KV cache memory: 10.00 GiB\n"
    "Capturing CUDA graphs (decode, FULL):  50%|#####| 4/8\n"
    "Graph capturing finished in 3 secs, took 1.50 GiB\n"
    "INFO:     Application startup complete.\n"
)


@pytest.mark.parametrize("prefix", ["", "(Worker_TP1 pid=9) ERROR 01-02 03:04:05 [core.py:6] "])
@pytest.mark.parametrize("kind", BY_KIND)
def test_kind(kind, prefix):
    found = {text: explain_text(prefixed(prefix, text)).kind for text in BY_KIND[kind]}
    assert {text: other for text, other in found.items() if other != kind} == {}


@pytest.mark.parametrize(
    ("text", "requested", "free", "capacity"),
    [
        (OOM.replace("capacity", "capacty"), 512 * MiB, 256 * MiB, 24 * GiB),
        (
            "RuntimeError: CUDA out of memory. Tried to allocate 2.00 MiB (GPU 0; 8.00 GiB total "
            "capacity; 7.00 GiB already allocated; 0 bytes free; 7.50 GiB reserved in total)",
            *(2 * MiB, 0, 8 * GiB),
        ),
        (
            "torch.OutOfMemoryError: Allocation on device 0 would exceed allowed memory. (out of "
            "memory)\nCurrently allocated     : 5.00 GiB\nRequested               : 1.00 GiB\n"
            "Device limit            : 6.00 GiB\nFree (according to CUDA): 8.00 MiB",
            *(GiB, 8 * MiB, 6 * GiB),
        ),
        (
            "ValueError: To serve at least one request with the models's max seq len (8192), (2.00 "
            "GiB KV cache is needed, which is larger than the available KV cache memory (0.50 GiB)",
            *(2 * GiB, GiB // 2, None),
        ),
        (BY_KIND["startup_free_memory"][0], 4 * GiB, 2 * GiB, 8 * GiB),
        ("MemoryError: Unable to allocate 149. GiB for an array", 149 * GiB, None, None),
        ("MemoryError: Unable to allocate 2.00 PiB for an array", 2 << 50, None, None),
        ("cupy: Out of memory allocating 1,024 bytes", 1024, None, None),
        (
            "KVCacheTooSmall: one request of max_model_len=64 needs 2.00 GiB of KV cache, but the "
            "budget leaves 1.00 GiB.",
            *(2 * GiB, GiB, None),
        ),
        (
            "NotEnoughFreeMemory: gpu_memory_utilization=0.5 asks for 4.00 GiB of this GPU's 8.00 "
            "GiB, but only 1.00 GiB is free.",
            *(4 * GiB, GiB, 8 * GiB),
        ),
        (OOM[: OOM.index(" GiB of which")], 512 * MiB, None, None),
        (f"{BARE}\nTrying to allocate 3.00 GiB for the next job", None, None, None),
    ],
)
def test_sizes(text, requested, free, capacity):
    failure = explain_text(text)
    found = failure.requested_bytes, failure.free_bytes, failure.capacity_bytes
    assert found == (requested, free, capacity)


@pytest.mark.parametrize(
    ("functions", "phase"),
    [
        ("_initialize_kv_caches determine_available_memory _dummy_sampler_run", "profile"),
        ("compile_or_warm_up_model capture_model execute_model", "capture"),
        ("_initialize_kv_caches compile_or_warm_up_model _dummy_sampler_run", "warmup"),
        ("load_model create_weights", "load"),
        ("initialize_cache _allocate_kv_cache", "kv_cache"),
        ("run_busy_loop execute_model", "serve"),
        ("run _profile profile", "profile"),
        ("run warm_up_sampler", "warmup"),
        ("run _serve", "serve"),
        ("main capture_output _load_config", "unknown"),
    ],
)
def test_phase_from_frames(functions, phase):
    assert explain_text(traceback(OOM, *functions.split())).phase == phase


def test_phase_from_progress():
    lines = STARTUP.splitlines(keepends=True)
    phases = [explain_text("".join(lines[:count]) + OOM).phase for count in range(len(lines) + 1)]
    assert phases == ["unknown", "load", "profile", "kv_cache", "capture", "warmup", "serve"]


def test_frames_of_an_earlier_error_do_not_count():
    assert explain_text(traceback("KeyError: 1", "load_model") + OOM).phase == "unknown"


def test_graph_being_captured():
    bar = "Capturing batches (bs={} avail_mem=1.00 GB):  5%|#| 1/20\r"
    failure = explain_text(bar.format(64) + bar.format(56) + "\n" + OOM)
    assert (failure.phase, failure.graph_size) == ("capture", 56)


def test_holders_add_up_to_the_card():
    failure = explain_text(STARTUP + OOM)
    assert figures(failure, OOM_FIGURES) == OOM_FIGURES
    assert failure.holders == Holders(
        weights_bytes=6 * GiB,
        kv_cache_bytes=10 * GiB,
        graph_bytes=GiB,
        tensor_bytes=2 * GiB,
        fragmentation_bytes=768 * MiB,
        non_torch_bytes=GiB,
        neighbour_bytes=3 * GiB,
    )
    held = failure.holders.model_dump(exclude_none=True)
    assert sum(held.values()) + failure.free_bytes == 24 * GiB


def test_a_process_in_a_container_is_not_its_own_neighbour():
    text = OOM.replace("Including non-PyTorch memory, this process", "Process 42")
    holders = explain_text(text).holders
    assert (holders.neighbour_bytes, holders.non_torch_bytes) == (3 * GiB, GiB)


@pytest.mark.parametrize(
    ("prefix", "rank"),
    [
        ("[rank3]: ", 3),
        ("(VllmWorker rank=2 pid=80) ERROR 01-02 03:04:05 [a.py:1] ", 2),
        ("(Worker_TP1 pid=80) ", 1),
        ("(EngineCore_DP2 pid=80) ", 2),
        ("[2030-01-02 03:04:05 DP1 TP5] ", 5),
        ("[1,6]<stderr>:", 6),
        (" 4: ", 4),
        ("(RayWorkerWrapper pid=80, ip=10.0.0.1) ", None),
    ],
)
def test_rank(prefix, rank):
    failure = explain_text(prefix + OOM)
    assert (failure.rank, failure.message) == (rank, OOM)


@pytest.mark.parametrize(
    ("text", "doubted"),
    [(BARE, True), ("Killed", True), (traceback(BARE, "capture_end"), False), (OOM, False)],
)
def test_doubt_only_where_the_text_cannot_tell(text, doubted):
    assert bool(explain_text(text).doubt) == doubted


@pytest.mark.parametrize(
    "text",
    [
        "RuntimeError: GET was unable to find an engine to execute this computation",
        "RuntimeError: NCCL error: unhandled cuda error",
        traceback("RuntimeError: CUDA error: invalid argument", "pin_memory"),
        OOM.replace("512.00 MiB", "131072.00 GiB"),
        OOM.replace("256.00 MiB is free", "9.00 GiB is free"),
    ],
)
def test_ambiguous_text_is_doubted(text):
    assert explain_text(text).doubt


@pytest.mark.parametrize("nonsense", ["17179869184.00 GiB", "0 bytes"])
def test_a_figure_that_cannot_be_true_is_left_out(nonsense):
    text = OOM.replace("20.75 GiB", nonsense).replace("41 has 3.00", "41 has 17179869184.00")
    holders = explain_text(text).holders
    assert (holders.non_torch_bytes, holders.neighbour_bytes) == (None, None)


@pytest.mark.parametrize(
    ("component", "phase"), [("Model", "load"), ("KV cache", "kv_cache"), ("Sampler", "unknown")]
)
def test_the_component_that_tensorrt_llm_could_not_create(component, phase):
    failure = explain_text(
        "RuntimeError: Executor creation failed due to insufficient GPU memory.\n\n"
        f"The following component could not be created: {component}\n"
        "Total GPU memory (GiB): 24.00\n"
    )
    assert (failure.phase, failure.capacity_bytes) == (phase, 24 * GiB)
