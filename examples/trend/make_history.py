"""Makes a repository of 200 commits, and the store that a gate would have filled from it.

    python examples/trend/make_history.py DIR

The commits are scripted, and the figures are measured, on an emulated L4. Only 12 commits edit
serve.py, and each of its 12 versions is launched once. The other commits edit a text file, and
are given a copy of the run of the same serve.py. Five commits get no run, as when a push holds
several.
"""

import os
import subprocess
import sys
from pathlib import Path

import harness

COMMITS = 200
UNBUILT = range(118, 123)
MATRIX = """\
workload:
  kind: command
  run: ["{python}", serve.py, "{batch}"]
matrix:
  batch: [2048]
budgets:
  peak_allocated_bytes: {max: 1600 MiB}
emulate: 1xL4
"""
TABLES = "tables = [torch.zeros(3 << 20) for _ in range({})]\n"
COPY = "reference = logits.clone()\n"
#: By commit: its subject, and the text that it replaces in serve.py.
EDITS = {
    30: ("Keep logits in float32", "dtype=torch.bfloat16", "dtype=torch.float32"),
    **{
        50 + 7 * n: (f"Add lookup table {n + 1}", TABLES.format(n), TABLES.format(n + 1))
        for n in range(8)
    },
    120: ("Use twenty layers", "range(8)))", "range(20)))"),
    160: ("Keep a copy of the logits", "step(batch)\n", COPY + "step(batch)\n"),
    161: ("Revert the copy of the logits", COPY, ""),
}


def git(*arguments: str) -> str:
    who = ["-c", "user.name=Example", "-c", "user.email=example@example.invalid"]
    return subprocess.check_output(["git", *who, *arguments], text=True).strip()


def commit_all(source: str) -> dict[str, str]:
    """Returns the serve.py of each commit that is built."""
    git("init", "--quiet", "--initial-branch=main")
    Path("matrix.yaml").write_text(MATRIX)
    Path(".gitignore").write_text("/store\n/vram-runs\n/*.html\n")
    built = {}
    for number in range(COMMITS):
        subject, old, new = EDITS.get(number, (f"Add note {number}", "", ""))
        source = source.replace(old, new)
        Path("serve.py").write_text(source)
        Path("notes.txt").write_text(f"{number}\n")
        git("add", "--all")
        git("commit", "--quiet", "--no-gpg-sign", "--message", subject)
        if number not in UNBUILT:
            built[git("rev-parse", "HEAD")] = source
    return built


def fill_store(built: dict[str, str]) -> None:
    versions = {source: commit for commit, source in built.items()}
    run = harness.run_matrix("matrix.yaml", revs=list(versions.values()))
    measured = {case.params.pop("rev"): case for case in run.cases}
    for commit, source in built.items():
        case = measured[versions[source]]
        assert case.environment
        case.id, case.environment.commit = "batch=2048", commit
        file = Path("store", commit, "vram-matrix-emulated", "run.json")
        file.parent.mkdir(parents=True)
        file.write_text(run.model_copy(update={"cases": [case]}).to_json())


def main() -> None:
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("usage: make_history.py DIR, where DIR does not exist yet")
    source = (Path(__file__).parent.parent / "getting-started" / "serve.py").read_text()
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    fill_store(commit_all(source.replace("tokens = ", TABLES.format(0) + "tokens = ")))
    print(f"Now run: cd {sys.argv[1]} && vram-harness trend store --output trend.html")


if __name__ == "__main__":
    main()
