"""The JSON Schema, the manual and the result types agree with the loader."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from harness.matrix import spec
from harness.matrix.parameters import PARAMETERS
from harness.matrix.schema import SCHEMA_PATH, build_schema
from harness.results import failure, model

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/reference/matrices.md").read_text(encoding="utf-8")
SCHEMA = json.loads(SCHEMA_PATH.read_text())
TINY = "workload: {kind: reference}\nparams: {model: tiny}\n"

ACCEPTED = [
    *re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL),
    TINY + "name: no\nexclude:\nbudgets:\nmatrix:\nhost_memory: 4 GiB\ntimeout: 90",
    TINY + "x-a: &a 2\nmatrix: {dp: *a, gpu_memory_utilization: [90%, 0.5], max_num_seqs: 1e3}",
    TINY + "matrix: {tp: [1, 2], dtype: [null, bf16]}\nexclude: {tp: [2]}\nexpect: {status: oom}",
    "workload: {kind: command, run: [job, 1], env: {A: 1, B: }, requires: x}\nparams: {model: 0}",
]
REFUSED = [
    "name: x",
    "workload: {kind: vlm}",
    TINY + "matirx: {}",
    TINY + "matrix: {dp: [0]}",
    TINY + "include: [{gpu_memory_utilization: 90}]",
    TINY + "budgets: {graph_byte: {max: 1}}",
    TINY + "expect: [{status: crash}]",
]


def test_the_shipped_schema_is_current():
    assert build_schema() == SCHEMA, "run python -m harness.matrix.schema"
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("text", ACCEPTED, ids=range(len(ACCEPTED)))
def test_both_accept(load, text):
    assert load(text).cases
    Draft202012Validator(SCHEMA).validate(yaml.safe_load(text))


@pytest.mark.parametrize("text", REFUSED, ids=range(len(REFUSED)))
def test_both_refuse(refusal, text):
    assert refusal(text)
    assert not Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))


def test_the_manual_names_every_key():
    sections = (spec.MatrixSpec, spec.WorkloadSpec, spec.Budgets)
    keys = [*PARAMETERS, *(key for section in sections for key in section.model_fields)]
    pages = MANUAL + (ROOT / "docs/reference/measurements.md").read_text(encoding="utf-8")
    assert [key for key in keys if f"`{key}`" not in pages] == []


def test_rules_and_budgets_speak_of_what_results_hold():
    assert (spec.Status, spec.FailureKind) == (model.Status, failure.FailureKind)
    assert set(spec.Budgets.model_fields) == set(model.Metrics.model_fields) - {"min_free_bytes"}
