"""Every YAML file that a user gives us is held to the matrix's kind of limits."""

import pytest

from harness.ci.buildkite.template import Template
from harness.compare.baseline import Baseline
from harness.errors import BadInput
from harness.gpus.profiles import load_profile
from tests.support import write


def tenfold(first, shape):
    levels = (f"a{n + 1}: &a{n + 1} {shape % ', '.join([f'*a{n}'] * 10)}" for n in range(12))
    return "\n".join([f"a0: &a0 {first}", *levels, "extends: *a12"])


def profile(path):
    return load_profile(str(path), path.parent)


@pytest.mark.parametrize("load", [profile, Baseline.load, Template.load])
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (tenfold("x", "[%s]"), "with aliases expanded"),
        (tenfold("{x: 1}", "{<<: [%s]}"), "with aliases expanded"),
        ("env: &a {x: *a}", "no finished &a"),
        ("env: " + "[" * 100_000, "nest"),
    ],
    ids=["lists", "merges", "cycle", "depth"],
)
def test_a_file_that_would_never_end_is_refused(load, text, complaint, tmp_path):
    with pytest.raises(BadInput, match=complaint):
        load(write(tmp_path / "f.yaml", text))


def test_ordinary_aliases_work(tmp_path):
    text = "{extends: L4, modules: {kernel: &size 3 MiB}, handles: {stream: *size}}"
    assert profile(write(tmp_path / "f.yaml", text)).handles.stream == 3 << 20
