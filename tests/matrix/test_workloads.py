"""What a command receives."""

from pathlib import Path

import pytest

from harness.errors import BadInput
from harness.matrix import Case


def resolve(case, commit="abc123"):
    return case.resolve("/env/python", Path("/my repo"), commit)


def test_placeholders_fill_every_field(load, folder):
    [case] = load("""
        workload:
          kind: command
          run: [{python}, "{checkout}/job.py", "--batch={batch}", "{flags}", "{gpus}", 0.10]
          cwd: out/{batch}
          env: {REV: "{commit}", FLAGS: "{flags}", DEBUG: 1, QUIET: no, EMPTY: }
          requires: lib=={version}
        params: {batch: 8, flags: [--fast, a b], version: 0.10, unused: 1}
    """).cases
    workload = resolve(case)
    assert workload.run == [
        *("/env/python", "/my repo/job.py", "--batch=8", "--fast", "a b", "1", "0.10")
    ]
    assert workload.cwd == str(folder / "out/8")
    assert workload.env == {
        "REV": "abc123",
        "FLAGS": "--fast,a b",
        "DEBUG": "1",
        "QUIET": "no",
        "EMPTY": "",
    }
    assert (workload.requires, workload.launch) == (["lib==0.10"], "once")
    assert {"batch", "checkout", "commit"} < case.placeholders
    assert [case.receives(name) for name in ("batch", "cotenant", "unused")] == [True, True, False]
    with pytest.raises(BadInput, match=r"m.yaml:6: \{commit\} has no value"):
        resolve(case, commit=None)
    with pytest.raises(BadInput, match=r"never receives 'bacth'\. Did you mean 'batch'"):
        case.with_params({"bacth": 1})


def test_a_string_is_split_once_before_values_go_in(load):
    cases = load("""
        workload:
          kind: command
          run: job '{checkout}/a b' {text} {flags} $HOME
        params: {text: "x y; {python}"}
        matrix: {flags: [[], [--eager]]}
    """).cases
    assert [resolve(case).run for case in cases] == [
        ["job", "/my repo/a b", "x y; {python}", "$HOME"],
        ["job", "/my repo/a b", "x y; {python}", "--eager", "$HOME"],
    ]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{n}}", "{n}"),
        ("{{{n}}}", "{8}"),
        ('{{"a": {{"b": {n}}}}}', '{"a": {"b": 8}}'),
        ('{"a": {"b": {n}}}', '{"a": {"b": 8}}'),
        ("{}", "{}"),
        ("{config}", '{"level": 3}'),
    ],
)
def test_braces(load, template, expected):
    [case] = load(f"""
        workload: {{kind: command, run: ['{template}']}}
        params: {{n: 8, config: {{level: 3}}}}
    """).cases
    assert resolve(case).run == [expected]


def test_a_command_gets_the_cut_size_list(load):
    [case] = load("""
        workload: {kind: command, run: "job {cuda_graph_sizes}"}
        params: {cuda_graph_sizes: "2,4,...,64"}
    """).cases
    assert resolve(case.with_params({"max_cuda_graph_size": 7})).run == ["job", "2", "4", "6"]


def test_a_version_is_an_axis_of_an_engine(load):
    cases = load("""
        workload: {kind: vllm, requires: ["vllm=={vllm}"]}
        params: {model: tiny}
        matrix: {vllm: [0.1, 0.10, 0.19.0]}
    """).cases
    assert [case.id for case in cases] == ["vllm=0.1", "vllm=0.10", "vllm=0.19.0"]
    assert resolve(cases[1]).requires == ["vllm==0.10"]


def test_engine_args_are_flat_and_typed_for_python(load):
    case, _ = load("""
        workload: {kind: vllm}
        params:
          model: tiny
          engine_args: {enable-prefix-caching: False, swap_space: 0.50}
          engine_args.kv_cache_memory_bytes: 1 KiB
          engine_args.revision: "123"
        matrix:
          engine_args: {compilation_config: [{level: 3}, {level: 0}]}
    """).cases
    assert case.params == {
        "model": "tiny",
        "engine_args.compilation_config": {"level": 3},
        "engine_args.enable_prefix_caching": False,
        "engine_args.kv_cache_memory_bytes": 1024,
        "engine_args.revision": "123",
        "engine_args.swap_space": 0.5,
    }


def test_python_is_relative_to_the_matrix_unless_it_is_a_bare_name(load, folder):
    cases = load("""
        workload: {kind: command, run: job, python: "{interpreter}"}
        matrix: {interpreter: [env/bin/python, python3]}
    """).cases
    assert [resolve(case).python for case in cases] == [str(folder / "env/bin/python"), "python3"]


def test_a_recorded_command_stays_as_typed(folder):
    argv = ["python", "-c", "print({python}, {{1}})"]
    case = Case.for_command(argv, gpus=4, cwd=folder)
    workload = resolve(case, commit=None)
    assert (workload.run, workload.cwd, workload.launch) == (argv, str(folder), "once")
    assert (case.gpus, case.timeout, case.expected_status("NVIDIA L4")) == (4, None, "pass")
