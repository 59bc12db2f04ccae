"""Matrices as people save and type them."""

import codecs
import contextlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import BadInput
from harness.matrix import load_matrix, placeholders
from harness.matrix.sizes import graph_sizes
from harness.text import decode

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
JOB = "workload: {kind: command, run: [job, '{v}']}\n"


def meaning(matrix):
    return matrix.name, {
        case.id: (case.params, case.workload, case.budgets, case.expected_status("NVIDIA L4"))
        for case in matrix.cases
    }


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "notepad-unicode": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "utf-32-unmarked": lambda text: text.encode("utf-32-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "no-break-spaces": lambda text: text.replace("  ", "\xa0\xa0").replace("l: ", "l:\xa0"),
    "document-markers": lambda text: f"%YAML 1.1\n---\n{text}...\n---\n",
    "sorted-block-style": lambda text: yaml.safe_dump(yaml.safe_load(text)),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved(load, example, way):
    assert meaning(load(SAVED[way](example))) == meaning(load(example))


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("cotenant", ["2GiB", "2 gib", "2G", "2048 MiB", "2147483648"], 2 << 30),
        ("cotenant", ["2 gb", "2e9"], 2 * 10**9),
        ("gpu_memory_utilization", ["0.9", ".90", "90%", "90 %", "'0.9'", "9e-1"], 0.9),
        ("gpu_memory_utilization", ["57%"], 0.57),
        ("max_model_len", ["1e3", "1_000", "1000.0", "'1000'", "01000"], 1000),
        ("expert_parallel", ["yes", "True", "on"], True),
        ("dtype", ["bf16", "BFloat16"], "bfloat16"),
        ("cuda_graph_sizes", ["Eager", "[[]]"], "eager"),
        (
            "cuda_graph_sizes",
            ["2,4,...,8", "2, 4, …, 8", "2 4...8", "[[2, 4, ..., 8]]", "8,6,...,2", "'[2,4,6,8]'"],
            [2, 4, 6, 8],
        ),
    ],
)
def test_however_it_is_typed(load, name, spellings, expected):
    for spelling in spellings:
        text = f"workload: {{kind: vllm}}\nmatrix:\n  model: tiny-moe\n  {name}: {spelling}"
        assert [case.params[name] for case in load(text).cases] == [expected], spelling


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[(text, text) for text in ("no", "True", "0.10", "007", "1:30", "2025-01-02", "1234e56")],
        *[("8", 8), ("0.5", 0.5), ("true", True), ("1e3", 1000), ("1e-3", 0.001)],
        *[("'8'", "8"), ("!!str 1e3", "1e3"), ("''", "")],
    ],
)
def test_a_commands_value_is_a_number_only_where_that_loses_nothing(load, typed, value):
    [case] = load(f"{JOB}params:\n  v: {typed}").cases
    assert (case.params["v"], type(case.params["v"])) == (value, type(value))


def test_no_is_a_name(load):
    matrix = load("name: no\nworkload: {kind: command, run: '{no}'}\nmatrix: {no: [on, off]}")
    assert (matrix.name, [case.id for case in matrix.cases]) == ("no", ["no=on", "no=off"])


def test_anchors_and_merge_keys(load):
    matrix = load("""
        x-small: &small {max_num_seqs: 8, max_model_len: 128}
        defaults: &defaults {model: tiny, max_num_seqs: 99}
        workload: {kind: reference}
        params:
          max_model_len: 256
          <<: [*small, *defaults]
        matrix: {dp: &two [1, 2], tp: *two}
    """)
    assert len(matrix.cases) == 4
    assert matrix.cases[0].params == {
        "model": "tiny",
        "dp": 1,
        "tp": 1,
        "max_num_seqs": 8,
        "max_model_len": 256,
    }


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(BadInput, match=f"cannot read {path}"):
            load_matrix(path)


def test_bytes_that_fit_no_encoding_do_not_garble_utf_8():
    assert decode("é ✓ ".encode() + b"caf\xe9 \x81") == "é ✓ caf\ufffd \ufffd"


@seeded
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_decoding_undoes_encoding(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


@seeded
@given(st.integers(1, 99), st.integers(1, 99), st.integers(3, 200))
def test_an_ellipsis_is_the_list_written_out(first, step, count):
    sizes = [first + step * index for index in range(count)]
    assert graph_sizes(f"{sizes[0]},{sizes[1]},...,{sizes[-1]}") == graph_sizes(sizes) == sizes


@seeded
@given(st.text('{}a": '), st.text("{}a"))
def test_doubled_braces_come_back_single(text, value):
    escaped = text.replace("{", "{{").replace("}", "}}")
    assert placeholders.fill(escaped + "{a}" + escaped, {"a": value}) == text + value + text


@seeded
@given(st.lists(st.text("ab/ ,=+é1", max_size=40), min_size=1, max_size=6, unique=True))
def test_text_reaches_the_command_intact_under_a_unique_id(load, folder, texts):
    matrix = load(f"{JOB}matrix: {{v: {json.dumps(texts)}}}")
    assert [case.resolve("py", folder, None).run[1] for case in matrix.cases] == texts
    for case in matrix.cases:
        assert matrix.select(f"id:{case.id}") == [case]
        assert not set(case.id) & set(" /,")


PIECES = [*"[]{}:,-&*!|'\"#\n\t 0", "null", "...", "<<: ", "[]", "{}", "{a}", "1e99", "gpu", "? "]


@settings(seeded, max_examples=400)
@given(st.data())
def test_a_damaged_matrix_gets_a_message_and_never_a_traceback(load, example, folder, data):
    text = example
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        end = start + data.draw(st.integers(0, 12))
        text = text[:start] + data.draw(st.sampled_from(PIECES)) + text[end:]
    try:
        cases = load(text.encode()).cases
    except BadInput as error:
        assert str(error).startswith(f"{folder}/m.yaml:")
    else:
        assert len({case.id for case in cases}) == len(cases) > 0


def test_any_value_in_any_place_gets_a_message_and_never_a_traceback(load, example):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    document = yaml.safe_load(example)
    for node, key in list(places(document)):
        kept = node[key]
        for node[key] in (None, [], {}, [None], [[{}]], {"a": None}, {"a": [1]}, "", -1, "\0"):
            with contextlib.suppress(BadInput):
                assert load(json.dumps(document)).cases
        node[key] = kept
