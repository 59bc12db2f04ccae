import random
import shutil
from itertools import pairwise

import pytest

import harness
from tests.trend.histories import Project, case, graphs


def order(trend):
    return [point.commit for point in graphs(trend)[0].points]


def test_runs_go_in_gits_order_whenever_they_were_made(tmp_path):
    project = Project(tmp_path, 4)
    files = [project.keep(n, case(), folder=tmp_path / f"run{9 - n}") for n in (3, 0, 2, 1)]
    paths = [files[0], *(file.parent for file in files)]
    assert order(harness.read_trend(paths, project.root)) == project.commits


def test_a_merged_branch_is_left_out_and_its_merge_is_the_step(tmp_path):
    project = Project(tmp_path, 2).fill([300, 300])
    side = project.commit(project.commits[0])
    merge = project.commit(project.commits[1], side, branch="main")
    for commit, size in ((side, 900), (merge, 400), ("f" * 40, 700)):
        project.keep(commit, case(size))
    trend = project.trend()
    assert order(trend) == [*project.commits, merge]
    [step] = trend.changes
    assert (step.commit, "merge" in step.unexplained) == (merge, True)
    rebased, aside = trend.notes
    assert ("ffffffffff" in rebased, side[:10] in aside) == (True, True)
    assert order(project.trend(branch=side)) == [project.commits[0], side]


def test_a_checkout_that_is_behind_or_on_its_own_branch_sees_all_of_main(tmp_path):
    project = Project(tmp_path, 4).fill([300] * 4)
    project.git("checkout", "--quiet", project.commit(project.commits[1]))
    assert order(project.trend()) == project.commits


def test_a_branch_from_mains_last_run_is_followed_only_from_its_own_checkout(tmp_path):
    project = Project(tmp_path, 3).fill([300, 300])
    project.keep(side := project.commit(project.commits[1], branch="side"), case(900))
    assert order(project.trend()) == project.commits[:2]
    project.git("checkout", "--quiet", "side")
    assert order(project.trend()) == [*project.commits[:2], side]


def test_a_shallow_clone_places_what_it_lacks_by_time(tmp_path):
    project = Project(tmp_path, 5).fill([300, 400, 400, 400, 400])
    project.git("clone", "--quiet", "--depth=2", project.root.as_uri(), tmp_path / "shallow")
    trend = harness.read_trend(project.store, tmp_path / "shallow")
    assert order(trend) == project.commits
    assert "--unshallow" in trend.notes[0]
    assert (trend.changes[0].count, bool(trend.changes[0].unexplained)) == (None, True)


def test_without_a_repository_the_order_is_that_of_the_runs(tmp_path, monkeypatch):
    project = Project(tmp_path, 3).fill([300, 300, 400])
    shutil.rmtree(project.root)
    monkeypatch.chdir(tmp_path)
    trend = harness.read_trend("store")
    assert (trend.order, order(trend)) == ("time", project.commits)
    assert project.changes(trend) == [("step", 1, 2)]
    with pytest.raises(harness.BadInput, match="as a git repository"):
        harness.read_trend("store", "store")


def test_the_repository_around_the_store_is_found_from_elsewhere(tmp_path, monkeypatch):
    project = Project(tmp_path, 2)
    runs = [project.keep(n, case(), folder=project.root / f"run{n}") for n in (1, 0)]
    monkeypatch.chdir(tmp_path)
    assert order(harness.read_trend(runs)) == project.commits


def test_one_run_of_several_revisions_is_a_history(tmp_path):
    project = Project(tmp_path, 2)
    run = harness.open_run(
        file := project.keep(0, case(400), case(300, "b"), folder=tmp_path / "run")
    )
    for each, commit in zip(run.cases, project.commits[::-1], strict=True):
        each.id, each.params["rev"], each.environment.commit = f"n=a,rev={commit}", commit, commit
    file.write_text(run.to_json())
    trend = harness.read_trend(file, project.root)
    assert (graphs(trend)[0].case, project.changes(trend)) == ("n=a", [("step", 0, 1)])


@pytest.mark.parametrize("seed", [0, 104])
def test_an_untidy_history_has_the_steps_that_were_put_into_it(tmp_path, seed):
    """With merges, reverts, commits that have no run or several, and runs made in any order."""
    draw, project = random.Random(seed), Project(tmp_path, 1)
    tip, levels, sizes, runs = project.commits[0], [1000], {}, []
    for _ in range(40):
        side = [project.commit(tip, branch="side")] if draw.random() < 0.2 else []
        runs += ((commit, 3000) for commit in side)
        tip, chance = project.commit(tip, *side), draw.random()
        if chance < 0.15:
            levels.append(levels[-1] + draw.randint(64, 200))
        elif chance < 0.22 and levels[1:]:
            levels.pop()
        for _ in range(draw.choice([0, 1, 1, 1, 3])):
            sizes[tip] = levels[-1]
            runs.append((tip, levels[-1] + 2 * draw.randint(-1, 1)))
    project.git("update-ref", "refs/heads/main", tip)
    for number, (commit, size) in enumerate(draw.sample(runs, len(runs))):
        project.keep(commit, case(size), folder=project.store / f"run{number}")
    trend = project.trend()
    [series] = graphs(trend)
    assert order(trend) == list(sizes)
    assert [(step.previous, step.commit) for step in series.steps] == [
        (old, new) for old, new in pairwise(sizes) if abs(sizes[old] - sizes[new]) > 32
    ]
    assert not series.creep
