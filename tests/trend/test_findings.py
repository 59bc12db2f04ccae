import random
import shlex

import numpy as np
import pytest

import harness
from harness.metrics import Metrics
from harness.report.trend.outline import Outline
from harness.results.model import Invocation, Tolerance
from harness.trend.shapes import shapes
from harness.units import MiB
from tests.report import samples
from tests.trend.histories import Project, case, graphs, two_steps_and_a_creep


def test_two_hundred_commits_have_two_steps_and_a_creep(tmp_path):
    project = two_steps_and_a_creep(tmp_path)
    trend = project.trend()
    assert project.changes(trend) == [
        ("step", 29, 30),
        ("creep", 50, 98),
        ("step", 117, 122),
        ("spike", 159, 160),
        ("break", 179, 180),
    ]
    moving, flat = graphs(trend)
    assert [step.delta // MiB for step in moving.steps] == [100, 64, 90, -90]
    assert [(c.before // MiB, c.after // MiB) for c in moving.creep] == [(400, 448)]
    assert not flat.steps + flat.creep + flat.breaks + flat.budgets
    assert [c.unexplained for c in trend.changes if c.kind == "step"] == [
        None,
        "Any of 5 commits may have done it.",
    ]


@pytest.mark.parametrize(
    ("sizes", "changes"),
    [
        ([300, 332, 332], []),
        ([300, 333], [("step", 0, 1)]),
        ([300, 320, 340], [("creep", 0, 2)]),
        ([340, 320, 300], []),
        ([300, 300, 280, 300, 320, 300, 300], []),
        ([300, 320, 340, 340, 320, 300, 300], []),
        ([300, 400, 300], [("spike", 0, 1)]),
        ([300, 200, 300], [("spike", 0, 1)]),
        ([300, 400, 400, 300], [("step", 0, 1), ("improvement", 2, 3)]),
        ([300, 320, 420, 440], [("step", 1, 2), ("creep", 0, 3)]),
        ([300, None, None, 400], [("step", 0, 3)]),
        ([300 + n * (n + 80) for n in range(12)], [("step", n, n + 1) for n in range(11)]),
    ],
)
def test_what_counts(tmp_path, sizes, changes):
    assert Project(tmp_path, len(sizes)).fill(sizes).changes() == changes


def test_regressions_that_are_each_fixed_are_not_noise(tmp_path):
    sizes = [size for size in (300, 400, 300, 420, 300, 390, 300, 380) for _ in range(2)]
    trend = Project(tmp_path, len(sizes)).fill(sizes).trend()
    steps = [change for change in trend.changes if change.kind == "step"]
    assert [bool(step.undone_by) for step in steps] == [True, True, True, False]


def test_noise_that_may_hide_a_step_is_said_and_is_not_green(tmp_path):
    trend = Project(tmp_path, 12).fill([300, 364, 300] * 4).trend()
    assert (trend.changes, Outline(trend).tone) == ([], "unsure")
    assert trend.notes[0].endswith("by 64 MiB, which hides a step of up to 128 MiB.")


def test_creep_names_no_figure_that_was_never_measured_and_can_be_undone(tmp_path):
    project = Project(tmp_path, 9).fill([300, 320, 340, 300, 300, 320, 340, 250, 250])
    [creep] = graphs(project.trend())[0].creep
    assert creep.message.startswith("graph_bytes rose by 80 MiB apart from its steps")
    assert creep.undone_by == project.commits[7]


@pytest.mark.parametrize("spread", [0, 4])
def test_a_slow_fall_hides_no_creep_after_it(spread):
    draw = random.Random(0)
    figures = [2 * max(50 - n, 0, n - 60) + draw.uniform(-spread, spread) for n in range(91)]
    start, end, before, after = shapes(np.array(figures), 32).ramp
    assert (start, end, after - before) == pytest.approx((60, 90, 60), abs=5)


@pytest.mark.parametrize("spread", [2, 6, 14, 40])
def test_noise_alone_is_never_creep(spread):
    for seed in range(40):
        draw = random.Random(seed)
        figures = np.array([draw.uniform(-spread, spread) for _ in range(draw.randint(40, 400))])
        assert shapes(figures, 32).ramp is None, seed


def test_a_step_and_a_creep_show_through_noise(tmp_path):
    draw = random.Random(1)
    sizes = [300 + draw.uniform(-20, 20) + 120 * (n >= 20) + 3 * max(n - 40, 0) for n in range(80)]
    step, (kind, start, end) = Project(tmp_path, 80).fill(sizes).changes()
    assert step == ("step", 19, 20)
    assert (kind, start, end) == ("creep", pytest.approx(40, abs=6), pytest.approx(79, abs=6))


def test_steps_are_what_the_gate_counts(tmp_path):
    """Whatever the rank, the phase and the tolerance."""
    project, draw, files = Project(tmp_path, 40), random.Random(0), []
    for name in range(30):
        pair = [case(name=name), case(name=name)]
        for each in pair:
            each.tolerances = {"default": Tolerance(absolute=(16 if name % 2 else 64) * MiB)}
            each.ranks[0].metrics.weights_bytes *= 2
            for row in (row for rank in each.ranks for row in rank.phases):
                row.fragmentation_bytes = 0
        rank, growth = draw.choice(pair[1].ranks), draw.choice([10, 40, 100]) * MiB
        if name % 3:
            rank.metrics.weights_bytes += growth
        else:
            rank.phases[0].peak_allocated_bytes += growth
        for each in pair:
            each.metrics = Metrics.worst([rank.metrics for rank in each.ranks])
        files.append(pair)
    old, new = (project.keep(n, *side) for n, side in enumerate(zip(*files, strict=True)))
    gate = {(p.id, c.message) for p in harness.compare_runs(old, new).cases for c in p.changes}
    series = project.trend().series
    assert 5 < len(gate) < 25
    assert {(each.case, step.message) for each in series for step in each.steps} == gate
    hidden = [
        each for each in series if each.steps and each.points[0].value == each.points[1].value
    ]
    assert hidden
    assert all(each.details[0].values[1] == each.steps[0].after for each in hidden)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"gpu": "H100"}, "from emulated L4 to emulated H100"),
        ({"emulated": False}, "from emulated L4 to real L4"),
        ({"driver": "590"}, "driver from 580 to 590"),
        ({"torch": "2.9"}, "PyTorch from 2.8 to 2.9"),
    ],
)
def test_another_machine_is_a_break_and_no_regression(tmp_path, change, reason):
    project = Project(tmp_path, 4).fill([300, 320])
    project.keep(2, case(900, **change))
    project.keep(3, case(920, **change))
    assert project.changes() == [("break", 1, 2)]
    assert graphs(project.trend())[0].breaks[0].reason == reason


def test_lanes_are_lines_of_their_own_and_a_mixed_fleet_hides_no_step(tmp_path):
    project = Project(tmp_path, 4)
    for n in range(4):
        project.keep(n, case(300))
        project.keep(n, case(500 + 99 * (n > 1), emulated=False, driver=str(n % 2)), lane="real")
    emulated, real = graphs(project.trend())
    assert (emulated.hardware, emulated.steps, emulated.breaks) == ("emulated L4", [], [])
    assert [step.previous for step in real.steps] == project.commits[:2]
    assert "--real" in shlex.split(real.steps[0].bisect)


def test_cases_come_and_go_and_run_out(tmp_path):
    project = Project(tmp_path, 5)
    project.keep(0, case(), case(name="old"))
    project.keep(1, case(5, status="oom", torch=None), samples.case({"n": "old"}, "skipped"))
    project.keep(2, case(), case(900, name="new"))
    project.keep(3, case(status="error"), case(900, name="new"))
    trend = project.trend()
    assert project.changes(trend) == [("failure", 0, 1), ("improvement", 1, 2), ("failure", 2, 3)]
    values = {s.case: [p.value and p.value // MiB for p in s.points] for s in graphs(trend)}
    assert values == {"n=a": [300, None, 300, None], "n=old": [300], "n=new": [900, 900]}
    oom, _, error = trend.changes
    assert (oom.undone_by, error.undone_by, error.bisect) == (project.commits[2], None, None)
    assert "--metric" not in oom.bisect


def unrun():
    made = case(status="error")
    made.failure = samples.oom().model_copy(update={"emulator_limit": "Likely the emulator's own."})
    return made


def history(root, cases):
    project = Project(root, len(cases))
    for number, each in enumerate(cases):
        project.keep(number, each)
    return project


@pytest.mark.parametrize(
    ("cases", "changes", "tone"),
    [
        ([case(), unrun(), case()], [], "good"),
        ([case(), case(), unrun()], [], "unsure"),
        ([unrun(), unrun()], [], "unsure"),
        ([unrun(), case()], [], "unsure"),
        ([case(), unrun(), case(400)], [("step", 0, 2)], "bad"),
        ([case(), unrun(), case(status="oom")], [("failure", 0, 2)], "bad"),
    ],
)
def test_the_emulators_own_failure_is_a_gap_and_no_regression(tmp_path, cases, changes, tone):
    project = history(tmp_path, cases)
    trend = project.trend()
    assert (project.changes(trend), Outline(trend).tone) == (changes, tone)
    assert "the emulator could not run" in trend.notes[0]
    points = trend.series[0].points
    assert [point.inconclusive for point in points] == [each.inconclusive for each in cases]


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ([case(status="error"), case(status="error")], "has never passed"),
        ([case(), case(), case(status="oom", torch="2.9")], "its status is oom"),
    ],
)
def test_a_case_that_fails_is_never_green(tmp_path, cases, said):
    outline = Outline(history(tmp_path, cases).trend())
    assert (outline.tone, outline.headline) == ("unsure", "1 case with no figures")
    assert said in outline.trend.notes[0]


def test_a_failure_that_is_expected_or_whose_case_is_gone_is_green(tmp_path):
    project, expected = Project(tmp_path, 2), samples.case({"n": "big"}, "oom", expected="oom")
    project.keep(0, case(), expected, case(name="gone", status="error"))
    project.keep(1, case(), expected)
    assert Outline(project.trend()).tone == "good"


def test_a_pass_after_a_break_undoes_a_failure(tmp_path):
    project = history(tmp_path, [case(), case(status="oom"), case(torch="2.9")])
    assert project.trend().changes[0].undone_by == project.commits[2]


def test_a_renamed_case_is_said_to_be_uncompared(tmp_path):
    project = history(tmp_path, [case(), case(), case(500, name="b"), case(500, name="b")])
    [note] = project.trend().notes
    assert f"n=a and n=b did at {project.commits[2][:10]}" in note


def test_a_step_at_which_the_case_itself_changed_says_so(tmp_path):
    larger = case(400)
    larger.params["model"] = "large"
    [step] = history(tmp_path, [case(), larger]).trend().changes
    assert "The case itself changed, in model" in step.unexplained


def test_a_case_that_missed_commits_keeps_its_own_range(tmp_path):
    project = Project(tmp_path, 3).fill([None, 400])
    project.keep(0, case(), case(name="rare"))
    project.keep(2, case(400), case(900, name="rare"))
    [step] = project.trend().changes
    wide = f"somewhere in {project.commits[0][:10]}..{project.commits[2][:10]}"
    assert {(e.case, wide in e.message) for e in step.effects} == {("n=a", False), ("n=rare", True)}


def test_two_stages_of_one_matrix_are_not_repeats(tmp_path):
    project = Project(tmp_path, 3).fill([300, 400, 400])
    for number in range(3):
        file = project.keep(number, case(900), lane="large")
        run = harness.open_run(file)
        run.invocation.settings = ["model=large"]
        file.write_text(run.to_json())
    trend = project.trend()
    assert project.changes(trend) == [("step", 0, 1)]
    assert {series.matrix for series in trend.series} == {"sample", "sample --set model=large"}


def test_several_runs_of_a_commit_give_their_median_and_a_dirty_tree_comes_last(tmp_path):
    project = Project(tmp_path, 3)
    for n, size in enumerate([300, 290, 330]):
        project.keep(0, case(size), lane=f"try{n}")
    project.keep(1, case(370))
    project.keep(1, case(900, dirty=True), lane="later")
    project.keep(2, case(600, dirty=True))
    trend = project.trend()
    assert [point.value // MiB for point in graphs(trend)[0].points] == [300, 370, 600]
    assert project.changes(trend) == [("step", 1, 2)], "70 is within the noise"
    assert "uncommitted" in trend.changes[0].unexplained


def test_a_budget_is_followed_as_it_changes(tmp_path):
    project = Project(tmp_path, 4)
    for n, budget in enumerate([None, 400, 290, 290]):
        project.keep(n, case(budget=budget))
    trend = project.trend()
    assert [budget.max // MiB for budget in graphs(trend)[0].budgets] == [400, 290]
    assert project.changes(trend) == [("budget", 2, 2)]
    assert trend.changes[0].effects[0].message.endswith("300 MiB, above its budget of 290 MiB")


def test_a_bisect_command_is_quoted_and_has_the_runs_options(tmp_path, monkeypatch):
    project, name = Project(tmp_path, 3), "$(id);'x'`y`"
    for n in (0, 2):
        run = harness.open_run(file := project.keep(n, case(300 + 50 * n, name)))
        run.invocation = Invocation(matrix="-m y.yaml", settings=["p=a b"], python="/opt/py")
        file.write_text(run.to_json())
    monkeypatch.chdir(project.root)
    assert shlex.split(project.trend().changes[0].bisect) == [
        *("vram-harness", "bisect", "commits", "./-m y.yaml"),
        *("--good", project.commits[0], "--bad", project.commits[2], "-k", f"id:n={name}"),
        *("--metric", "graph_bytes", "--emulate", "4xL4", "--python", "/opt/py", "--set", "p=a b"),
    ]
