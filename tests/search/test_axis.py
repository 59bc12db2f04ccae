import pytest

from harness.errors import BadInput
from harness.matrix import load_matrix
from harness.search.boundary import Question, declared
from harness.search.difference import Difference
from harness.units import GiB, MiB
from tests.support import write

ENGINE = "workload: {kind: reference}\nparams: {model: llama-3.2-1b, max_num_seqs: 64}\n"
COMMAND = 'workload: {kind: command, run: [job, "{x}"]}\nparams: {x: 1, unused: 1}\n'


@pytest.fixture
def load(tmp_path):
    return lambda text: load_matrix(write(tmp_path / "m.yaml", text)).cases


@pytest.mark.parametrize(
    ("text", "question", "expected"),
    [
        (ENGINE, ("gpu_memory_utilization", "87%", 0.9), [0.87, 0.88, 0.89, 0.9]),
        (ENGINE, ("gpu_memory_utilization", "1", "0.8", "0.1"), [0.8, 0.9, 1.0]),
        (ENGINE, ("max_num_seqs", "1e3", 1010, 4), [1000, 1004, 1008, 1010]),
        (ENGINE, ("max_cuda_graph_size", 3, 30), [4, 8, 16, 24]),
        (ENGINE, ("cotenant", 0, "1 GiB", "512MiB"), [0, 512 * MiB, GiB]),
        (ENGINE, ("tp", 1, 8), [1, 2, 4, 8]),
        (COMMAND, ("x", "-1", "1"), [-1, 0, 1]),
        (COMMAND, ("x", "0.1", "0.3", "0.1"), [0.1, 0.2, 0.3]),
        (COMMAND, ("x", "0", "1GiB", "512MiB"), ["0MiB", "512MiB", "1024MiB"]),
    ],
)
def test_values(load, text, question, expected):
    axis = Question.of(load(text)[0], *question).axis
    assert repr([axis.value(index) for index in range(axis.count)]) == repr(expected)


@pytest.mark.parametrize(
    ("text", "question", "message"),
    [
        (COMMAND, ("unused", 1, 9), "never receives 'unused'"),
        (COMMAND, ("x", "small", "large"), "not a number"),
        (COMMAND, ("x", 4, "4"), "ends are the same"),
        (COMMAND, ("x", 1, 9, 0), "above zero"),
        (COMMAND, ("x", 1, "1e30"), "too many values"),
        (COMMAND, ("x", "1", "2GiB"), "same unit"),
        (ENGINE, ("max_num_seq", 1, 9), "Did you mean 'max_num_seqs'"),
        (ENGINE, ("gpu_memory_utilization", 0.5, 2), "at most 1"),
        (ENGINE, ("max_cuda_graph_size", 600, 900), "runs from 1 to 512"),
        (ENGINE, ("model", 1, 9), "has no order"),
        (ENGINE + "matrix: {cuda_graph_sizes: eager}", ("max_cuda_graph_size", 1, 8), "is eager"),
    ],
)
def test_mistakes(load, text, question, message):
    with pytest.raises(BadInput, match=message):
        Question.of(load(text)[0], *question)


def test_cases_that_differ_only_in_the_parameter_share_a_declared_search(load):
    cases = load(
        ENGINE + "matrix: {tp: [1, 2], prompt_len: [8, 9]}\n"
        "boundaries: [{param: prompt_len, between: [1, 99], when: {tp: 2}}]"
    )
    assert [(q.case.id, q.axis.count) for q in declared(cases)] == [("tp=2", 99)]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{param: unused, between: [1, 2]}", "never receives"),
        ("{param: x}", "between is missing"),
        ("{param: x, between: [1]}", "two ends"),
        ("{param: x, between: [1, 2], when: {x: 5}}", "matches nothing"),
    ],
)
def test_a_declared_mistake_names_its_line(load, rule, message):
    with pytest.raises(BadInput, match=f"m.yaml:3: .*{message}"):
        load(f"{COMMAND}boundaries: [{rule}]")


def test_a_silent_side_keeps_the_matrix_value_or_else_the_default(load):
    [case] = load(ENGINE)
    both = Difference.of(case, {"max_num_seqs": 64, "gpu_memory_utilization": "80%"}, {})
    assert both.bad == {"max_num_seqs": None, "gpu_memory_utilization": None}
    axis, rising = both.axis("gpu_memory_utilization", both.good)
    assert (axis.value(0), axis.value(axis.count - 1), rising) == (0.8, 0.9, True)
    assert Difference.of(case, {}, {"max_num_seqs": 512}).good == {"max_num_seqs": 64}
    with pytest.raises(BadInput, match="are the same"):
        Difference.of(case, {"tp": 2}, {"tp": "2"})
