"""Which cases a matrix makes, and what they are called."""

import pickle
import subprocess
import sys

import pytest

from harness.errors import BadInput
from harness.units import GiB, MiB

TINY = "workload: {kind: reference}\nparams: {model: tiny}\n"
JOB = "workload: {kind: command, run: job, launch: once}\n"
LADDER = [1, 2, 4, *range(8, 513, 8)]


def ids(cases):
    return [case.id for case in cases]


def test_the_example(load, example):
    matrix = load(example)
    assert (matrix.name, matrix.emulate, len(matrix.cases)) == ("dp-cuda-graphs", "4xL4", 16)
    [case] = matrix.select("dp=2,tp=2,cuda_graph_sizes=1..512x67")
    assert case.params == {
        "model": "powermoe-3b",
        "dp": 2,
        "tp": 2,
        "cuda_graph_sizes": LADDER,
        "gpu_memory_utilization": 0.9,
    }
    assert (case.gpus, case.timeout, case.host_memory) == (4, 600, None)
    assert {name: (budget.min, budget.max) for name, budget in case.budgets.items()} == {
        "graph_bytes": (None, 2 * GiB),
        "min_headroom_bytes": (512 * MiB, None),
    }
    assert matrix.cases[-1].id == "dp=2,tp=2,cuda_graph_sizes=1..496x65"
    assert str(matrix.error("emulate", "no such card")) == f"{matrix.path}:2: no such card"


def test_defaults(load, folder):
    matrix = load(TINY + "exclude:\nbudgets:\n")
    [case] = matrix.cases
    assert (matrix.name, matrix.emulate) == ("m", "4xL4")
    assert (case.id, case.params, case.base) == ("default", {"model": "tiny"}, folder)
    assert (case.gpus, case.timeout, case.graph_sizes, case.budgets) == (1, 1200, None, {})


def test_a_case_survives_pickling(load, example):
    [case] = load(example).select("dp=4 and 512")
    copy = pickle.loads(pickle.dumps(case))
    assert copy == case
    assert {copy} == {case}
    assert copy.expected_status("NVIDIA L4") == "oom"
    assert copy.with_params({"dp": 2}).gpus == 2


def test_ids_survive_reordering_and_new_values(load):
    before = load(JOB + "matrix: {b: [1, 2], a: x}").cases
    after = load(JOB + "params: {c: 1}\nmatrix: {a: [y, x], b: [3, 2, 1]}").cases
    assert ids(before) == ["a=x,b=1", "a=x,b=2"]
    assert set(ids(before)) < set(ids(after))


def test_ids_spell_values_readably(load):
    matrix = load(JOB + "matrix: {v: [[], [--a, 2], null, unset, Qwen/Qwen3-8B, a b, true]}")
    summaries = [name.partition("~")[0] for name in ids(matrix.cases)]
    assert summaries == [
        *("v=[]", "v=--a+2", "v=unset", "v=unset", "v=Qwen-Qwen3-8B", "v=a-b", "v=true")
    ]
    assert len(set(ids(matrix.cases))) == 7


def test_size_lists_with_the_same_ends_and_count_get_different_ids(load):
    sizes = "[[1, 2, 4, 8, 16], [1, 2, 3, 8, 16], [1, 2, 5, 8, 16]]"
    assert len(set(ids(load(TINY + f"matrix: {{cuda_graph_sizes: {sizes}}}").cases))) == 3


def test_includes(load):
    matrix = load("""
        workload: {kind: reference}
        params: {max_num_seqs: 8}
        matrix: {model: tiny, dp: [1, 2]}
        include: [{dp: 2}, {dp: 4}, {cotenant: 2 GiB}, {dp: 2, max_num_seqs: null}]
    """)
    assert ids(matrix.cases) == [
        "model=tiny,dp=1",
        "model=tiny,dp=2",
        "model=tiny,dp=4",
        "model=tiny,cotenant=2GiB",
        "model=tiny,dp=2,max_num_seqs=unset",
    ]
    assert matrix.cases[-1].params == {"model": "tiny", "dp": 2}


def test_includes_alone_are_the_only_cases(load):
    assert ids(load(TINY + "include: [{dp: 2}, {tp: 2}]").cases) == ["dp=2", "tp=2"]


def test_a_list_in_a_rule_means_any_of_them_unless_the_values_are_lists(load):
    matrix = load(
        JOB
        + "matrix: {n: [1, 2, 3], flags: [[], [a], [a, b]], cuda_graph_sizes: [[1, 2], 1]}\n"
        + "exclude: [{n: [1, 2]}, {flags: [a, b]}, {cuda_graph_sizes: [1, 2]}]"
    )
    assert ids(matrix.cases) == [f"cuda_graph_sizes=1,flags={flags},n=3" for flags in ("[]", "a")]


@pytest.mark.parametrize(
    ("card", "name", "matches"),
    [
        ("L4", "NVIDIA L4", True),
        ("l4", "NVIDIA L4", True),
        ("L4", "NVIDIA L40S", False),
        ("A10", "NVIDIA A10G", False),
        ("H100", "NVIDIA H100 80GB HBM3", True),
        ("H200", "NVIDIA GH200 480GB", False),
        ("A100-40", "NVIDIA A100-SXM4-40GB", True),
        ("A100-40GB", "NVIDIA A100-PCIE-40GB", True),
        ("A100-40", "NVIDIA A100-SXM4-80GB", False),
        ("A100-80", "NVIDIA A100 80GB PCIe", True),
        ("RTX4090", "NVIDIA GeForce RTX 4090", True),
        ("[L4, T4]", "Tesla T4", True),
    ],
)
def test_cards(load, card, name, matches):
    [case] = load(TINY + f"expect: [{{when: {{gpu: {card}}}, status: oom}}]").cases
    assert case.expected_status(name) == ("oom" if matches else "pass")


def test_the_most_specific_expectation_wins_and_may_match_defaults(load):
    matrix = load(
        TINY
        + """
matrix: {tp: [1, 2]}
expect:
  - {when: {dp: 1, gpus: 2}, status: oom, kind: kv_cache_too_small}
  - {when: {dp: 1}, status: timeout}
"""
    )
    outcomes = [(case.expected_status("L4"), case.expected_kind("L4")) for case in matrix.cases]
    assert outcomes == [("timeout", None), ("oom", "kv_cache_too_small")]


def test_set_replaces_a_param_and_keeps_the_ids(load, example):
    cases = load(example, "gpu_memory_utilization=80%", "max_num_seqs=1e2").cases
    assert ids(cases) == ids(load(example).cases)
    assert {(c.params["gpu_memory_utilization"], c.params["max_num_seqs"]) for c in cases} == {
        (0.8, 100)
    }


def test_set_collapses_an_axis_and_may_leave_rules_idle(load, example):
    cases = load(example, "dp=1", "cuda_graph_sizes=1,2,4").cases
    assert ids(cases) == [f"dp=1,tp={tp},cuda_graph_sizes=1+2+4" for tp in (1, 2)]


def test_set_may_supply_what_the_file_lacks(load):
    [case] = load("workload: {kind: command, run: 'job {a} {b}'}", "a=x: #y", "b=[1, 0.10]").cases
    assert case.params == {"a": "x: #y", "b": [1, "0.10"]}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("dp=2", ["dp=2,fsdp=1", "dp=2,fsdp=2"]),
        ("fsdp=2,dp=24", ["dp=24,fsdp=2"]),
        ("dp = 2 and not fsdp=1", ["dp=2,fsdp=2"]),
        ("not (dp=2 or fsdp=2)", ["dp=24,fsdp=1"]),
        ("dp=24 or dp=2 and fsdp=1", ["dp=2,fsdp=1", "dp=24,fsdp=1", "dp=24,fsdp=2"]),
        ("gpus=24 and tp=1 and sdp=2", ["dp=24,fsdp=2"]),
        ("4,FS", ["dp=24,fsdp=1", "dp=24,fsdp=2"]),
        ("id:dp=2,fsdp=1", ["dp=2,fsdp=1"]),
    ],
)
def test_select(load, expression, expected):
    assert ids(load(JOB + "matrix: {dp: [2, 24], fsdp: [1, 2]}").select(expression)) == expected


def test_select_reads_values_as_the_file_does(load, example):
    matrix = load(example)
    assert len(matrix.select("")) == len(matrix.select("gpu_memory_utilization=90%")) == 16
    assert len(matrix.select("cuda_graph_sizes=1,2,4,8,16,...,512,tp=2")) == 2
    assert len(matrix.select("cuda_graph_sizes=eag")) == 5
    assert all(matrix.select(case.id) == [case] for case in matrix.cases)


@pytest.mark.parametrize("expression", ["dp=3", "dp=1 tp=1", "(dp=1", "dp=1 and", "(" * 5000])
def test_select_refuses(load, example, expression):
    with pytest.raises(BadInput, match=r"^-k"):
        load(example).select(expression)


def test_a_case_too_large_for_the_box_points_at_its_value(load):
    matrix = load(TINY + "matrix:\n  dp:\n    - 4\n    - 8\n")
    matrix.check_fits(matrix.select("dp=4"), 4)
    with pytest.raises(BadInput, match=r"m.yaml:6: case dp=8: it needs 8 GPUs and the box has 4"):
        matrix.check_fits(matrix.cases, 4)


def test_with_params(load, example):
    [case] = load(example).select("dp=2 and tp=1 and 512")
    moved = case.with_params({"max_cuda_graph_size": 20, "dp": 4, "gpu_memory_utilization": None})
    assert moved.graph_sizes == [1, 2, 4, 8, 16]
    assert moved.id == (
        "dp=4,tp=1,cuda_graph_sizes=1..512x67,max_cuda_graph_size=20,gpu_memory_utilization=unset"
    )
    assert "gpu_memory_utilization" not in moved.params
    assert moved.expected_status("NVIDIA L4") == "oom"
    assert case.graph_sizes == LADDER
    assert case.read_setting("cotenant=1 GiB", "--good") == ("cotenant", GiB)
    for changes in ({"tp": 5}, {"gpu_memory_utilization": 1.5}, {"max_num_seq": 1}):
        with pytest.raises(BadInput):
            case.with_params(changes)


def test_loading_imports_nothing_heavy(folder):
    path = folder / "hub.yaml"
    path.write_text("workload: {kind: vllm}\nparams: {model: some-org/some-model}")
    script = f"""
import pathlib, sys
from harness.matrix import load_matrix
matrix = load_matrix(pathlib.Path({str(path)!r}))
matrix.check_fits(matrix.cases, 1)
print(sorted({{"torch", "ray", "huggingface_hub"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
