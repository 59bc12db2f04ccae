import json

import pytest

import harness
from tests.support import ROOT
from tests.support import harness as command
from tests.trend.histories import Project, case, graphs


def left(project, lane="lane"):
    return [n for n, c in enumerate(project.commits) if (project.store / c / lane).exists()]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace('"started": "', '"started": "x'), "is damaged"),
        (lambda text: text.replace('"pass"', '"fine"'), "cases.0.status"),
        (lambda text: text.replace('"schema": 1', '"schema": 99'), "Upgrade"),
    ],
)
def test_a_damaged_run_is_named_and_skipped(tmp_path, damage, reason):
    project = Project(tmp_path, 3).fill([300, None, 400])
    file = project.keep(1, case())
    file.write_text(damage(file.read_text()))
    trend = project.trend()
    assert project.changes(trend) == [("step", 0, 2)]
    assert [(run.path, reason in run.reason) for run in trend.skipped] == [(str(file), True)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_run_is_read_however_it_was_saved(tmp_path, encoding):
    project = Project(tmp_path, 2).fill([300])
    file = project.keep(1, case(400))
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert project.changes() == [("step", 0, 1)]


def test_the_first_releases_runs_are_read(tmp_path):
    project = Project(tmp_path, 2)
    for commit, name in zip(project.commits, ("base", "gated"), strict=True):
        (file := project.store / commit / "lane" / "run.json").parent.mkdir(parents=True)
        file.write_bytes((ROOT / "tests/release/v1/runs" / name / "run.json").read_bytes())
    trend = project.trend()
    assert not trend.skipped
    assert [p.commit for p in trend.series[0].points] == project.commits


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(harness.BadInput, match="does not exist"):
        harness.read_trend(tmp_path / "typo")
    with pytest.raises(harness.BadInput, match="found no run"):
        harness.read_trend(tmp_path)


def test_pruning_keeps_the_newest_and_each_branchs_baseline(tmp_path):
    project = Project(tmp_path, 12).fill([300] * 12)
    project.keep(0, case(), lane="rare")
    project.commit(project.commits[3], branch="feature")
    (project.store / project.commits[1] / "notes.txt").write_text("mine")

    dry = harness.prune_store(project.store, project.root, keep=3, dry_run=True)
    assert left(project) == list(range(12))
    done = harness.prune_store(project.store, project.root, keep=3)
    assert (done.removed, done.freed_bytes) == (dry.removed, dry.freed_bytes)
    assert (left(project), left(project, "rare")) == ([3, 9, 10, 11], [0])
    assert list(done.baselines.values()) == ["feature"]
    assert (project.store / project.commits[1] / "notes.txt").exists()
    assert not (project.store / project.commits[4]).exists()


def test_pruning_by_age_counts_on_no_damaged_run_and_spares_what_is_not_fetched(tmp_path):
    project = Project(tmp_path, 6)
    files = [project.keep(n, case(), days_ago=50) for n in range(6)]
    files[5].write_text("{")
    rebased, unfetched = (
        project.keep(c * 40, case(), days_ago=d) for c, d in (("a", 60), ("b", 40))
    )
    done = harness.prune_store(project.store, project.root, days=30)
    assert left(project) == [3, 4, 5]
    assert [run.path for run in done.skipped] == [str(files[5])]
    assert (rebased.exists(), unfetched.exists()) == (False, True)


def test_pruning_refuses_to_guess(tmp_path):
    project = Project(tmp_path, 4).fill([300] * 4)
    project.git("clone", "--quiet", "--depth=1", project.root.as_uri(), tmp_path / "shallow")
    project.git("init", "--quiet", tmp_path / "other")
    for store, repo, keep, message in (
        (project.store, project.root, None, "say what to keep"),
        (project.root, project.root, 1, "not a store"),
        (project.store, tmp_path / "shallow", 1, "shallow"),
        (project.store, tmp_path / "other", 1, "none of the store's commits"),
    ):
        with pytest.raises(harness.BadInput, match=message):
            harness.prune_store(store, repo, keep=keep)
    with pytest.raises(harness.BadInput, match="from 0 up"):
        harness.prune_store(project.store, project.root, days=float("nan"))
    assert left(project) == [0, 1, 2, 3]


def test_the_commands(tmp_path):
    project = Project(tmp_path, 5).fill([300, 300, None, 400, 400])
    done = command("trend", project.store, "--json", "-o", "t.md", cwd=project.root)
    series = next(s for s in json.loads(done.stdout)["series"] if s["metric"] == "graph_bytes")
    assert series["points"][0] == {"commit": project.commits[0], "value": 300 << 20}
    [step] = series["steps"]
    assert [step["previous"], step["commit"], step["delta"]] == [*project.commits[1::2], 100 << 20]
    assert done.stderr.startswith("1 step\n")
    assert step["bisect"] in done.stderr
    assert f"\n{step['bisect']}\n" in (project.root / "t.md").read_text()

    done = command("prune", project.store, "--keep", 1, "--json", cwd=project.root)
    assert len(json.loads(done.stdout)["removed"]) == 2
    assert len(graphs(project.trend())[0].points) == 2
