"""`box` as a matrix reads it. Nothing here is launched."""

import pytest

from harness import Options, load_matrix, run_matrix
from harness.ci.stage import Stage
from harness.errors import BadInput
from tests.support import write

ENGINE = "workload: {kind: reference}\nparams: {model: tiny}\n"
COMMAND = "workload: {kind: command, run: 'true'}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text, *settings: load_matrix(write(tmp_path / "m.yaml", text), settings)


@pytest.mark.parametrize("workload", [ENGINE, COMMAND])
def test_a_box_has_one_spelling_in_ids_and_k_and_set(load, workload):
    matrix = load(workload + "matrix: {box: [1xl4, 2 X h100 pcie, 1xH100]}")
    assert [case.id for case in matrix.cases] == ["box=1xL4", "box=2xH100-PCIe", "box=1xH100"]
    assert [case.box for case in matrix.select("box=1xh100")] == ["1xH100"]
    assert [case.box for case in load(workload, "box=4xt4").cases] == ["4xT4"]
    assert [case.box for case in load(workload + "matrix: {box: 1xL4}", "box=null").cases] == [None]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (
            "workload: {kind: command, run: 'echo {box}'}\nmatrix: {box: [1xl4, 9xZ9], a: 1, z: 2}",
            ["a=1,box=1xl4,z=2", "a=1,box=9xZ9,z=2"],
        ),
        (
            COMMAND + "matrix: {box: [small, 2x3, 4xlarge, L4, 7]}",
            ["box=small", "box=2x3", "box=4xlarge", "box=L4", "box=7"],
        ),
        ("workload: {kind: vllm, env: {A: '{box}'}}\nparams: {model: tiny, box: b}", ["default"]),
    ],
)
def test_a_matrix_may_still_have_a_box_of_its_own(load, text, ids):
    cases = load(text).cases
    assert [case.id for case in cases] == ids
    assert not any(case.box for case in cases)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (ENGINE + "matrix: {box: [h200]}", [], "m.yaml:3.*such as 1xH200"),
        (ENGINE + "matrix: {box: [1xL4, 1xl4]}", [], "duplicate value 1xL4"),
        (ENGINE + "matrix: {box: [1x./none.yaml]}", [], "m.yaml:3.*no device profile"),
        (COMMAND + "matrix: {box: [1xH1000]}", [], "did you mean H100"),
        (COMMAND + "params: {box: [1xL4, 1xT4]}", [], "an axis goes under"),
        (COMMAND, ["box=H100"], "such as 1xH100"),
        (ENGINE + "boundaries: {param: box, between: [1xL4, 2xL4]}", [], "it has no order"),
    ],
)
def test_a_bad_box_is_explained(load, text, settings, message):
    with pytest.raises(BadInput, match=message):
        load(text, *settings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Options(real=True), "box=1xL4, which is always emulated, and --real"),
        (Options(ray_address="auto"), "cannot run on a Ray cluster"),
        (Options(emulate="4xL4"), "needs 2 GPUs and its box, 1xL4, has 1"),
    ],
)
def test_what_cannot_run_on_its_box_is_refused_before_anything_starts(load, options, message):
    matrix = load(ENGINE + "matrix: {box: [1xL4], tp: [1, 2]}")
    with pytest.raises(BadInput, match=message):
        run_matrix(matrix, options)
    assert not (matrix.path.parent / "vram-runs").exists()


def test_a_pipeline_sends_no_such_case_to_real_gpus(load):
    path = load(ENGINE + "matrix: {box: [1xL4, 8xH100]}").path
    assert [lane.title for lane in Stage([path]).lanes] == ["m, emulated"]
    with pytest.raises(BadInput, match="always emulated"):
        assert Stage([path], on="real").lanes
