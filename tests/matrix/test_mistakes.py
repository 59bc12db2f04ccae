"""Each mistake is refused with its line and the likely fix."""

import pytest

from harness.matrix.location import suggest

TINY = "workload: {kind: reference}\nparams: {model: tiny}\n"
VLLM = "workload: {kind: vllm}\nparams: {model: qwen2.5-7b}\n"
JOB = "workload: {kind: command, run: 'job {batch}'}\nmatrix: {batch: [8, 64]}\n"

MISTAKES = [
    ("", 1, "not a matrix"),
    ("name: x", 1, "workload is missing"),
    ("name: x\nworkload: {env: {}}", 2, "workload.kind is missing"),
    ("workload:\n  kind: vlm", 2, "Did you mean 'vllm'?"),
    ("workload:\n  kind: command\n  rnu: job", 3, "Did you mean 'run'?"),
    ("workload: {kind: command}", 1, "needs `run`"),
    ("workload:\n  kind: vllm\n  run: job", 3, "only for `kind: command`"),
    ("workload:\n  kind: vllm\n  requires: a\n  python: b", 4, "keep only one"),
    ("workload:\n  kind: command\n  run: job 'a", 3, "no closing quotation"),
    ("workload:\n  kind: command\n  run:\n    - job\n    - '{a:3d}'", 5, "starts no placeholder"),
    ("workload:\n  kind: command\n  run: {python} job.py", 3, "Put quotes around"),
    ("workload:\n  kind: command\n  run:\n    - job\n    - '{comit}'", 5, "Did you mean 'commit'?"),
    ("workload:\n\tkind: vllm", 2, "not tabs"),
    ("```yaml\nworkload: {}", 1, "Markdown fence"),
    ("name: a\nname\0", 2, "control character"),
    ("name: !!python/name:os.system x", 1, "not supported"),
    ("name: &a [*a]", 1, "no finished &a"),
    (TINY + "---\nname: b", 4, "second YAML document"),
    (TINY + "matirx: {dp: 1}", 3, "Did you mean 'matrix'?"),
    (TINY + "matirx: &a {dp: 1}\ninclude: [*a]", 3, "Did you mean 'matrix'?"),
    (TINY + "dp: 2", 3, "under params or matrix"),
    (TINY + "params: {}", 3, "duplicate key 'params', first on line 2"),
    (TINY + "matrix:\n  dp: 1\n  dp: 2", 5, "duplicate key 'dp'"),
    (TINY + "matrix: [dp]", 3, "`name: value` pairs"),
    (TINY + "matrix: {dp:2}", 3, "space after the colon"),
    (TINY + "matrix: {model: tiny}", 3, "also under params, at m.yaml:2"),
    (TINY + "matrix: {dp: []}", 3, "has no values"),
    (TINY + "matrix: {dp: [1, 1.0]}", 3, "duplicate value 1"),
    (TINY + "matrix:\n  dp:\n    - 1\n    - 0", 6, "the least is 1"),
    (TINY + "matrix: {dp: 1.5}", 3, "not a whole number"),
    (TINY + "matrix: {dp: true}", 3, "not a whole number"),
    (TINY + "matrix:\n  dp: 1,2", 4, "a list is written [1, 2]"),
    (TINY + "matrix: {max_num_seq: 1}", 3, "Did you mean 'max_num_seqs'?"),
    (TINY + "matrix: {tensor_parallel_size: 2}", 3, "Did you mean 'tp'?"),
    (TINY + "matrix: {pp: 2}", 3, "only for `kind: sglang` or `kind: vllm`"),
    (TINY + "matrix: {engine_args.seed: 2}", 3, "only for `kind: sglang` or `kind: vllm`"),
    (TINY + "matrix: {gpu_memory_utilization: 90}", 3, "0.9 or 90%"),
    (TINY + "matrix: {gpu_memory_utilization: 0}", 3, "above 0"),
    (TINY + "matrix: {dtype: bfloat}", 3, "Did you mean"),
    (TINY + "matrix: {cotenant: lots}", 3, "not a size"),
    (TINY + "matrix: {tp: 3}", 3, "does not divide the 8 attention heads of tiny. Use one of 1, 2"),
    (TINY + "matrix: {expert_parallel: yes}", 3, "tiny is dense"),
    (TINY + "matrix: {dp: 2, gpus: 1}", 3, "2 ranks need a GPU each"),
    (TINY + "matrix: {cuda_graph_sizes: '8,16,...,60'}", 3, "end with 56 or 64"),
    (TINY + "matrix: {cuda_graph_sizes: '8,...,64'}", 3, "two different sizes before it"),
    (TINY + "matrix: {cuda_graph_sizes: '8,16,...'}", 3, "end the list with a size"),
    (TINY + "matrix: {cuda_graph_sizes: [1, 2, ..., 8]}", 3, "goes in quotes"),
    (TINY + "timeout: soon", 3, "not a duration"),
    (TINY + "timeout: 0", 3, "longer than zero"),
    (TINY + "budgets:\n  graph_byte: {max: 1}", 4, "Did you mean 'graph_bytes'?"),
    (TINY + "budgets:\n  min_free_bytes: {min: 1}", 4, "min_headroom_bytes"),
    (TINY + "budgets:\n  graph_bytes: 2 GiB", 4, "min, max"),
    (TINY + "budgets:\n  graph_bytes: {min: 2, max: 1}", 4, "min is above max"),
    (TINY + "budgets:\n  kv_tokens:\n    min: 2 GiB", 5, "not a whole number"),
    ("workload: {kind: vllm}", 1, "no model"),
    ("workload: {kind: vllm}\nparams: {model: qwen3-8}", 2, "Did you mean 'qwen3-8b'?"),
    (VLLM + "matrix: {tp: 7}", 3, "4 KV heads"),
    (VLLM + "matrix: {pp: 29}", 3, "28 layers"),
    (VLLM + "matrix: {block_size: 16}", 3, "engine_args.block_size"),
    (VLLM + "matrix: {engine_args.tensor_parallel_size: 2}", 3, "write tp"),
    (VLLM + "matrix: {dtype: half, engine_args.dtype: half}", 3, "Keep dtype"),
    (JOB + "params: {gpus: 2}", 1, "launch: per_rank"),
    (JOB + "params: {python: x}", 3, "another name"),
    (JOB + "params:\n  exclude: [{batch: 8}]", 4, "remove its indentation"),
    (JOB + "include:\n  - {batch: 1}\n  - {other: 1}", 5, "no value for {batch}"),
    (JOB + "exclude:\n  - {batch: 8}\n  - {batch: 9}", 5, "batch=9. Its values are 8, 64"),
    (JOB + "exclude: [{bacth: 8}]", 3, "Did you mean 'batch'?"),
    (JOB + "exclude: [{batch: [8, 64]}]", 3, "leaves no case"),
    (JOB + "exclude: [{batch: 8}]\nexpect:\n  - {when: {batch: 8}, status: oom}", 5, "nothing"),
    (
        JOB + "include: [{batch: 1, a: 1}]\nexpect: {when: {batch: 8, a: 1}, status: oom}",
        4,
        "no case has these values together",
    ),
    (JOB + "expect: [{batch: 8, status: oom}]", 3, "go under when"),
    (JOB + "expect:\n  - when: {batch: 8}", 4, "status is missing"),
    (JOB + "expect: [{status: oom, kind: devise_oom}]", 3, "Did you mean 'device_oom'?"),
    (JOB + "expect: [{status: pass, kind: device_oom}]", 3, "no failure kind"),
]


@pytest.mark.parametrize(("text", "line", "fix"), MISTAKES, ids=[fix for *_, fix in MISTAKES])
def test_mistake(refusal, text, line, fix):
    message = refusal(text)
    assert message.startswith(f"m.yaml:{line}: ")
    assert fix in message


@pytest.mark.parametrize(
    ("text", "override", "fix"),
    [
        (TINY, "dp", "KEY=VALUE"),
        (TINY, "dp=two", "not a whole number"),
        (TINY, "tp=3", "attention heads"),
        (TINY, "cuda_graph_sizes=[1, 2", "not valid YAML"),
        (JOB, "bacth=1", "Did you mean 'batch'?"),
    ],
)
def test_a_mistake_in_set_points_at_the_option(refusal, text, override, fix):
    message = refusal(text, override)
    assert message.startswith(f"--set {override}: ")
    assert fix in message


def test_set_does_not_excuse_a_rule_that_never_matched(refusal):
    assert "matches nothing" in refusal(JOB + "exclude: [{batch: 9}]", "batch=1")


LAUGHS = "x-0: &a0 [a, a]\n" + "".join(
    f"x-{n + 1}: &a{n + 1} {[f'*a{n}'] * 9}\n" for n in range(20)
)
CHAIN = "x-0: &a0 []\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))
LIMITS = {
    "4 MiB": "#" * (5 << 20),
    "500,000 values": LAUGHS.replace("'", ""),
    "500,000": f"x-0: &a {'a' * 100_000}\nx-1: [{'*a, ' * 1000}]",
    "32 levels": "[" * 100_000,
    "32": CHAIN,
    "50,000": JOB.replace("batch: [", "".join(f"a{n}: [1, 2], " for n in range(99)) + "batch: ["),
    "4,096 sizes": TINY + "matrix: {cuda_graph_sizes: '1,2,...,1e99'}",
}


@pytest.mark.parametrize("limit", LIMITS)
def test_limits(refusal, limit):
    assert f"limit of {limit}" in refusal(LIMITS[limit])


def test_a_choice_is_offered_once():
    assert suggest("zzz", ["box", "x", "box"]) == "Choose from: box, x."
