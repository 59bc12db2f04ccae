"""Advice from a log is in its engine's words, and agrees with what else the log shows."""

import pytest

from harness.diagnosis.engines import ENGINES, in_a_matrix
from harness.diagnosis.logs import explain_text
from tests.logs.samples import BARE, OOM, traceback

ALONE = OOM.replace("Process 41 has 3.00 GiB memory in use. ", "")
FRAGMENTED = ALONE.replace("768.00 MiB", "1.50 GiB")
NO_BLOCKS = "ValueError: No available memory for the cache blocks. Raise `gpu_memory_utilization`."
TOO_LONG = (
    "ValueError: The model's max seq len (900) is larger than the maximum number of tokens that "
    "can be stored in KV cache (160). Try increasing `gpu_memory_utilization`."
)
ESTIMATE = "Estimated CUDA graph memory: 70.00 GiB total\n"


def raised(package, function, error=ALONE):
    return traceback(error, function).replace("/app/", f"/lib/{package}/")


def vllm(function, error=ALONE):
    return raised("vllm/v1", function, error)


def advice(log):
    return explain_text(log).advice


@pytest.mark.parametrize(
    ("package", "name"), [("vllm/v1", "vllm"), ("sglang/srt", "sglang"), ("tensorrt_llm",) * 2]
)
@pytest.mark.parametrize(
    ("function", "setting"),
    [("load_model", "tp"), ("capture", "graphs"), ("run_batch", "tokens"), ("main", "share")],
)
def test_the_flags_are_the_engines_own(package, name, function, setting):
    said = " ".join(advice(raised(package, function)))
    assert ENGINES[name].flags[setting] in said
    others = [engine for other, engine in ENGINES.items() if other != name]
    assert not [engine for engine in others if engine.flags["share"] in said]


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        (ESTIMATE + NO_BLOCKS, "VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS=0"),
        (f"non_torch_memory takes 5.00GiB\n{TOO_LONG}", "5.00 GiB of non-torch"),
        (f"activation peak memory takes 9.00GiB\n{NO_BLOCKS}", "lower --max-num-batched-tokens"),
        (TOO_LONG, "--max-model-len to 160 or less"),
        (
            "ValueError: max_num_seqs (64) exceeds available Mamba cache blocks (9).",
            "lower --max-num-seqs to 9 or less",
        ),
        ("RuntimeError: Decode out of memory. Try to lower your batch size.", "raise --mem-frac"),
        (vllm("wake_up", BARE), "empty_cache()"),
        (raised("torch/distributed/fsdp", "_full_post_state_dict_hook"), "offload_to_cpu"),
        (traceback(ALONE, "<module>", source="loss.backward()"), "accumulate gradients"),
        (FRAGMENTED, "expandable_segments"),
        (ALONE.replace("512.00 MiB", "4096.00 GiB"), "the shape behind it"),
        ("RuntimeError: CUDA error: device-side assert triggered", "index out of range"),
    ],
)
def test_the_first_sentence_follows_the_evidence(log, cure):
    assert cure in advice(log)[0]


@pytest.mark.parametrize(
    ("evidence", "error", "cure"),
    [
        ("enforce_eager=True", vllm("warm_up_sampler"), "cudagraph"),
        ("+ vllm serve m --enforce-eager", vllm("warm_up_sampler"), "cudagraph"),
        ("args: {'max_num_seqs': 1}", vllm("profile_run"), "--max-num-seqs"),
        ("args: {'gpu_memory_utilization': 0.98}", TOO_LONG, "raise --gpu"),
        ("kv_cache_memory_bytes=1024", vllm("capture"), "--gpu-memory-utilization"),
        ("quantization=awq", vllm("load_model"), "quantized"),
        ("kv_cache_dtype=fp8", TOO_LONG, "fp8"),
        (ESTIMATE, NO_BLOCKS, "raise --gpu"),
        ("+ export PYTORCH_ALLOC_CONF=expandable_segments:True", FRAGMENTED, "expandable"),
        ("enable_sleep_mode=True", FRAGMENTED, "expandable"),
    ],
)
def test_a_cure_that_the_log_rules_out(evidence, error, cure):
    assert cure in " ".join(advice(error))
    assert cure not in " ".join(advice(f"{evidence}\n{error}") or [cure])


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        (NO_BLOCKS, "--max-model-len"),
        (ALONE, "expandable"),
        (traceback(ALONE, "<module>"), "utilization"),
        (vllm("capture", ALONE.replace("512.00 MiB", "30.00 GiB")), "utilization"),
        (f"{ESTIMATE}CUDA graph memory profiling will be enabled\n{NO_BLOCKS}", "estimate"),
        ("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.", "chunk"),
    ],
)
def test_a_cure_that_cannot_help(log, cure):
    assert cure not in " ".join(advice(log) or [cure])


def test_a_setting_that_the_engine_only_recommends_is_not_on():
    hint = "To go without, set 'enforce_eager=True' or use '--enforce-eager' in the CLI.\n"
    assert "cudagraph" in advice(hint + vllm("capture"))[0]
    assert "quantized" in advice("{'fuse_act_quant': True}\n" + vllm("load_model"))[0]


def test_only_the_last_run_in_a_log_counts():
    log = f"enforce_eager=True\nenforce_eager=False\n{vllm('capture')}enforce_eager=True"
    assert "cudagraph" in advice(log)[0]


def test_a_trainer_that_shares_its_log_with_an_engine():
    step = traceback(ALONE, "train", source="loss.backward()")
    assert "accumulate" in advice(f"gpu_memory_utilization=0.5\n{step}")[0]


def test_a_matrix_has_its_own_names():
    flags = in_a_matrix(ENGINES["sglang"]).flags
    assert flags["share"] == "gpu_memory_utilization"
    assert flags["kv_dtype"] == "engine_args.kv_cache_dtype"
