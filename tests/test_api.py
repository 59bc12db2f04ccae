"""The declared API, as a program uses it."""

import ast
from collections import Counter

import pytest

import harness
from harness import MiB
from tests.bisect.repos import Repo
from tests.support import ROOT, torch_script, write
from tests.support import harness as command

#: Rank 0 is always the larger, so growth on rank 1 never shows in the case's worst figure.
JOB = "import sizes; held = mib(sizes.BY_RANK[int(os.environ['RANK'])])"
MATRIX = """
    workload: {kind: command, run: "{python} job.py", launch: per_rank, cwd: repo}
    params: {gpus: 2}
"""


def test_every_declared_name_exists_and_is_described():
    for name in harness.__all__:
        member = getattr(harness, name)
        assert isinstance(member, int) or member.__doc__


def test_no_type_name_has_two_meanings():
    names = Counter(
        name
        for file in (ROOT / "harness").rglob("*.py")
        for node in ast.parse(file.read_text()).body
        for name in [
            getattr(node, "name", ""),
            *(getattr(t, "id", "") for t in getattr(node, "targets", ())),
        ]
        if name[:1].isupper() and not name.isupper()
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.slow
def test_what_turns_the_gate_red_is_what_a_bisect_follows(tmp_path):
    repo = Repo(tmp_path / "repo")
    torch_script(repo.path / "job.py", JOB)
    good = repo.commit({"sizes.py": "BY_RANK = [900, 100]"})
    matrix = harness.load_matrix(str(write(tmp_path / "m.yaml", MATRIX)))

    def into(name):
        return harness.Options(emulate="4xL4", out=tmp_path / name, jobs=2)

    base = harness.run_matrix(matrix, into("base"))
    second = repo.commit({"sizes.py": "BY_RANK = [900, 400]  # Grown."})
    gated = harness.run_matrix(matrix, into("new"), baseline=base)
    first = repo.commit({"sizes.py": "BY_RANK = [1000, 400]"})

    assert gated.cases[0].metrics.peak_allocated_bytes == base.cases[0].metrics.peak_allocated_bytes
    assert gated.comparison.verdict == "regressed"
    assert harness.compare_runs(tmp_path / "base", tmp_path / "new") == gated.comparison
    found = harness.bisect_commits(
        matrix, repo.path, good, first, into("bisect"), metric="peak_allocated_bytes"
    )
    steps = [(each.revision, each.rank, each.delta) for each in found.culprits]
    assert steps == [(second, 1, 300 * MiB), (first, 0, 100 * MiB)]
    assert harness.open_run(found.run_dir).searches == [found]


def test_a_run_may_not_replace_its_own_baseline(tmp_path):
    matrix = write(tmp_path / "m.yaml", MATRIX)
    with pytest.raises(harness.BadInput, match="would replace the baseline"):
        harness.run_matrix(matrix, harness.Options(out=tmp_path), baseline=tmp_path)


@pytest.mark.parametrize(("flags", "code"), [([], 5), (["--git-bisect"], 255)])
def test_a_bug_of_ours_is_no_finding(flags, code, tmp_path):
    """A dependency that is broken makes our own code fail in a way that it does not expect."""
    write(tmp_path / "chardet.py", "def detect(*_, **__): return {}")
    write(tmp_path / "m.yaml", "workload: {kind: command, run: 'true'}")
    done = command("run", "m.yaml", *flags, cwd=tmp_path, code=code)
    assert "KeyError" in done.stderr
    assert "a bug in vram-harness" in done.stderr
