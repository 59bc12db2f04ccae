"""Logs with more than one error, or with one that did no harm."""

from itertools import chain, zip_longest

import pytest

from harness.diagnosis.logs import explain_text
from tests.logs.samples import BARE, OOM, OOM_FIGURES, figures, prefixed, traceback

CRASH = traceback("KeyError: 'lm_head'", "main")
PEER = traceback("RuntimeError: Connection closed by peer [10.0.0.1]:80", "main")
SUMMARY = traceback("RuntimeError: Engine core initialization failed. See root cause above.", "f")
SURVIVED = [
    f"WARNING 01-02 03:04:05 [tuner.py:1] {OOM}\n",
    f"Caught {OOM}\n",
    f"{traceback(OOM, 'step')}Retrying with batch size 8\n",
    f"{OOM}\nFalling back to the eager kernel\n",
    "UserWarning: CUDA out of memory, halving the batch\n",
    f"E0102 03:04:05.6 77 select_algorithm.py:9] Runtime error during autotuning:\n{OOM}\n",
    f"{traceback(OOM, 'step')}step 11 loss 0.5\nstep 12 loss 0.4\n",
    f"[rank1]: {OOM}\n[rank0]: step 3 loss 1\n[rank1]: OOM, retrying with a smaller batch\n",
]


@pytest.mark.parametrize("survived", SURVIVED)
def test_a_survived_oom_is_noted_and_the_crash_reported(survived):
    failure = explain_text(survived + CRASH)
    assert (failure.kind, failure.message) == ("not_memory", "KeyError: 'lm_head'")
    assert "carried on" in failure.doubt


@pytest.mark.parametrize("survived", [*SURVIVED, traceback(OOM, "step")])
@pytest.mark.parametrize("end", ["===== 3 passed, 1 warning in 2.00s =====", "Training complete"])
def test_a_clean_end(survived, end):
    failure = explain_text(survived + end)
    assert (failure.kind, failure.message, failure.advice) == ("not_memory", "", [])


@pytest.mark.parametrize("survived", SURVIVED)
def test_the_fatal_oom_after_a_survived_one(survived):
    log = survived + traceback(OOM.replace("512.00 MiB", "7 bytes"), "main")
    assert explain_text(log).requested_bytes == 7


@pytest.mark.parametrize(
    "aftermath",
    [
        prefixed("[rank0]: ", PEER) + SUMMARY,
        "\nDuring handling of the above exception, another exception occurred:\n\n" + CRASH,
        "Connection refused, retrying in 5 s\n",
        "Served: 4 requests, 64 tokens\n",
        "WARNING Skipping the upload\n",
        "Upload completed successfully\nredis-1 exited with code 0\n",
        "Exception ignored in: <function Engine.__del__>\n" + CRASH,
        "Application startup complete.\n=== 1 failed, 12 passed in 9.00s ===\n",
        "FAILED tests/test_a.py::test_b\n=== 12 passed in 9.00s ===\n",
        "Upload completed successfully\nError: The command exited with status 1\n",
        "  exitcode  : -9 (pid: 812)\nKilled\n",
        prefixed("[rank0]: ", BARE),
    ],
)
def test_the_cause_outranks_what_follows(aftermath):
    failure = explain_text("starting\n" + traceback(OOM, "main") + aftermath)
    assert figures(failure, OOM_FIGURES) == OOM_FIGURES
    assert (failure.line, failure.message) == (5, OOM)


@pytest.mark.parametrize("lengths", [(9, 9, 9), (1, 5, 30)])
def test_a_bare_error_is_not_part_of_the_chatter_above(lengths):
    chatter = "".join(f"INFO 01-02 03:04:05 [a.py:1] loaded {'x' * n}\n" for n in lengths)
    failure = explain_text(f"{chatter}CUDA error: out of memory\n{chatter}")
    assert (failure.kind, failure.message) == ("driver_oom", "CUDA error: out of memory")


def test_advice_is_no_error_at_all():
    failure = explain_text("Tip: if you see 'CUDA error: out of memory', lower the batch size.")
    assert (failure.kind, failure.message, failure.doubt) == ("not_memory", "", None)


def test_interleaved_ranks_keep_their_own_frames():
    ranks = [
        prefixed("[rank0]: ", traceback("RuntimeError: Connection reset", *["load_model"] * 2)),
        prefixed("[rank1]: ", traceback(OOM, "main", "capture_model")),
    ]
    rows = zip_longest(*(text.splitlines(keepends=True) for text in ranks), fillvalue="")
    failure = explain_text("".join(chain.from_iterable(rows)))
    assert (failure.kind, failure.rank, failure.phase) == ("device_oom", 1, "capture")


def test_the_first_real_error_outranks_a_peer_that_printed_sooner():
    failure = explain_text(prefixed("[rank0]: ", PEER) + prefixed("[rank1]: ", CRASH) + SUMMARY)
    assert (failure.message, failure.rank, failure.line) == ("KeyError: 'lm_head'", 1, 8)


def test_peers_killed_after_a_crash_are_not_a_host_oom():
    assert explain_text(CRASH + "  exitcode  : -9 (pid: 812)\n").kind == "not_memory"


def test_the_kernel_settles_a_bare_kill():
    failure = explain_text("Killed\n[ 9.1] Out of memory: Killed process 7 (python)\n")
    assert (failure.kind, failure.doubt, failure.line) == ("host_oom", None, 2)


TRIGGERS = [
    "Loss.cu:9: nll: block: [0,0,0], thread: [1,0,0] Assertion `t < n_classes` failed.",
    "RuntimeError: CUDA error: an illegal memory access was encountered",
    "[rank1]:[E101 ProcessGroupNCCL.cpp:6] Watchdog caught collective operation timeout: Work(1)",
    "[2030-01-02 03:04:05 TP0] Scheduler watchdog timeout (self.watchdog_timeout=300)",
    "[TensorRT-LLM][ERROR] Assertion failed: the shape is wrong",
    "TimeoutError: RPC call to execute_model timed out.",
]
AFTERMATHS = [
    "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "box:1:2 [3] include/alloc.h:9 NCCL WARN Failed to CUDA calloc 1024 bytes",
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.",
    "run.sh: line 4:  812 Killed                  python serve.py",
]


@pytest.mark.parametrize("trigger", TRIGGERS)
@pytest.mark.parametrize("aftermath", AFTERMATHS)
def test_an_allocation_that_fails_after_an_assertion_or_a_timeout(trigger, aftermath):
    failure = explain_text(f"{trigger}\n{aftermath}\n")
    assert (failure.kind, failure.line) == ("not_memory", 1)


@pytest.mark.parametrize("trigger", TRIGGERS)
def test_what_an_assertion_or_a_timeout_does_not_explain(trigger):
    assert explain_text(f"{trigger}\n{OOM}\n").kind == "device_oom"
    assert explain_text(f"{BARE}\n{trigger}\n").kind == "driver_oom"
    assert explain_text(f"{trigger}\nStarting to load model m\n{BARE}\n").kind == "driver_oom"


def test_a_timeout_that_was_retried_explains_nothing():
    assert explain_text(f"TimeoutError: no answer, retrying\n{BARE}\n").kind == "driver_oom"
