"""SGLang's logs, in the form that 0.5.22 prints, and advice that follows its own budget."""

import pytest

from harness.diagnosis.logs import explain_text
from harness.units import GiB
from tests.logs.samples import BARE, prefixed
from tests.logs.test_engines import ALONE, raised

OOM = ALONE.replace("1.00 GiB allocated in private", "8.00 MiB allocated in private")
LOADED = "Load weight begin. avail mem=23.00 GB\nLoad weight end. mem usage=15.00 GB.\n"
POOL = "KV Cache is allocated. #tokens: 9, K size: 2.00 GB, V size: 2.00 GB\nMemory pool end.\n"
PREFILL = (
    "Capture target prefill CUDA graph begin. backend=breakable, num_tokens=[4, 512]\n"
    "Capturing prefill shape (num_tokens=512 avail_mem=1.00 GB):   0%|\n"
)
DECODE = (
    "Capture target prefill CUDA graph end. elapsed=1.00 s, mem usage=0.75 GB, avail mem=1 GB.\n"
    "Capture target decode CUDA graph begin. backend=full, num_tokens_per_req=1\n"
)
BATCHES = "Capturing batches (bs=48 avail_mem=0.50 GB):   0%|\n"
READY = (
    "Capture target decode CUDA graph end. bs=[48], elapsed=1.00 s, mem usage=0.25 GB.\n"
    "max_total_num_tokens=9, context_len=2048, available_gpu_mem=1.00 GB\n"
)
SERVING = LOADED + POOL + PREFILL + DECODE + BATCHES + READY
HINT = (
    "\nFail when using backend: breakable for prefill runner.\nPossible suggestions:\n"
    "2. if it is an OOM problem, set --mem-fraction-static to a smaller value (e.g., 0.8 or 0.7)\n"
)
FULL = "RuntimeError: Decode out of memory. Try to lower your batch size."


def explain(progress, error, prefill="breakable", **settings):
    graphs = {"decode": {"backend": "full"}, "prefill": {"backend": prefill}}
    arguments = {"mem_fraction_static": 0.85, "max_total_tokens": None, "cuda_graph_config": graphs}
    lines = f"server_args={arguments | settings}\n{progress}"
    return explain_text(prefixed("[2026-01-01 10:00:00] ", lines) + error)


def failed(function, error=OOM):
    return raised("sglang/srt", function, error)


WORKSPACE = f"""\
Traceback (most recent call last):
  File "/lib/sglang/srt/layers/attention/flashinfer_backend.py", line 432, in __init__
  File "/lib/sglang/srt/runtime_context.py", line 1654, in get_buffer
{OOM}"""


def no_room(least):
    return (
        "ValueError: Loaded weights leave no GPU memory for the KV cache under "
        f"--mem-fraction-static=0.6. Raise --mem-fraction-static above {least} (minimum viable)."
    )


@pytest.mark.parametrize(
    ("progress", "error", "place"),
    [
        (LOADED + POOL, OOM, ("warmup", None, None)),
        (LOADED + POOL + PREFILL, OOM + HINT, ("capture", "prefill", 512)),
        (LOADED + POOL + PREFILL + DECODE, OOM, ("capture", "decode", None)),
        (LOADED + POOL + PREFILL + DECODE + BATCHES, BARE, ("capture", "decode", 48)),
        ("Capture target verify CUDA graph begin.\n", OOM, ("capture", "target_verify", None)),
        ("Capture draft extend CUDA graph begin.\n", OOM, ("capture", "draft_extend", None)),
        ("Capture cuda graph begin.\n" + BATCHES, OOM, ("capture", None, 48)),
        (SERVING, OOM, ("serve", None, None)),
    ],
)
def test_the_phase_and_the_graph(progress, error, place):
    failure = explain(progress, error)
    assert (failure.phase, failure.graph_mode, failure.graph_size) == place


def test_both_kinds_of_graph_are_counted():
    assert explain(SERVING, BARE).holders.graph_bytes == GiB


@pytest.mark.parametrize("error", ["KeyError: 3" + HINT, "Exception: Capture cuda graph failed: x"])
def test_a_capture_may_fail_for_other_reasons(error):
    failure = explain(LOADED + POOL + PREFILL, error)
    assert (failure.kind, failure.phase, failure.advice) == ("not_memory", "capture", [])


@pytest.mark.parametrize(
    ("progress", "error", "settings", "said", "unsaid"),
    [
        (LOADED, no_room(0.703), {}, "above 0.703", "--context-length|fp8|--chunked|--cuda-graph"),
        (LOADED, no_room(0.981), {}, "raise --tp-size", "--mem-fraction"),
        ("", failed("load_model"), {}, "raise --tp-size", "--mem-fraction"),
        ("", failed("load_model", BARE), {}, "raise --tp-size", "--mem-fraction|--max-running"),
        (LOADED + POOL + PREFILL, OOM, {}, "from 0.85|max-bs-prefill", "max-bs-decode"),
        (LOADED + POOL, WORKSPACE, {}, "workspace|from 0.85", "--max-running|--chunked|smaller"),
        (DECODE, OOM, {}, "max-bs-decode|max-bs-prefill", "raise"),
        (DECODE, OOM, {"prefill": "disabled"}, "max-bs-decode", "max-bs-prefill"),
        (SERVING, failed("forward_extend"), {}, "lower --chunked", "--max-running|logprob"),
        (SERVING, failed("forward_decode"), {}, "lower --max-running", "--chunked"),
        (SERVING, OOM, {"chunked_prefill_size": -1}, "set --chunked", "lower --chunked"),
        (SERVING, OOM, {"mem_fraction_static": 0.63}, "raise --tp-size", "--mem-fraction"),
        (SERVING, OOM, {"max_total_tokens": 9}, "lower --max-total-tokens", "--mem-fraction"),
        (SERVING, FULL, {"max_total_tokens": 9}, "raise --max-total-tokens", "--mem-fraction"),
        (
            "max_total_tokens=99 is larger than the profiled value 9.\n" + SERVING,
            FULL,
            {"max_total_tokens": 99},
            "raise --mem-fraction|--schedule-conservativeness",
            "--max-total-tokens|--chunked",
        ),
        (
            "",
            "RuntimeError: The memory capacity is unbalanced. Some GPUs may be occupied by other "
            "processes. pre_model_load_memory=5.0, local_gpu_memory=21.5, local_gpu_memory * 0.9=1",
            {},
            "only 5.00 GiB free|21.50 GiB",
            "--mem-fraction",
        ),
        (
            "",
            failed("f", "RuntimeError: peer access is not supported between these two devices"),
            {},
            "--disable-custom-all-reduce",
            "--mem-fraction",
        ),
    ],
)
def test_the_cures_follow_the_evidence(progress, error, settings, said, unsaid):
    advice = " ".join(explain(progress, error, **settings).advice)
    assert [cure for cure in said.split("|") if cure not in advice] == []
    assert [cure for cure in unsaid.split("|") if cure in advice] == []
