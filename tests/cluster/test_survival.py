"""`caught_ooms` counts the OOM errors after which a process carried on, and no others."""

import pytest

from tests.support import by_param, harness_json, torch_script, write

pytestmark = pytest.mark.slow

JOB = """
    import contextlib, vram_probe
    story = sys.argv[1]

    def too_much():
        mib(1)
        mib(100 * 1024)

    def caught():
        with contextlib.suppress(torch.OutOfMemoryError):
            too_much()

    if story == "passes":
        caught()
        caught()
    elif story == "retries":
        with vram_probe.phase("load"):
            caught()
        with vram_probe.phase("capture"):
            caught()
        with vram_probe.phase("load"):
            mib(1)
        with vram_probe.phase("capture"):
            caught()
            too_much()
    elif story == "cascades":
        caught()
        try:
            too_much()
        finally:
            too_much()
    elif story == "child":
        if os.fork():
            os.wait()
        else:
            too_much()
    elif story == "ranks":
        if os.fork():
            os.wait()
        too_much()
"""
CAUGHT = {"passes": 2, "retries": 1, "cascades": 1, "child": 0, "ranks": 0}


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survival")
    torch_script(folder / "job.py", JOB)
    matrix = write(
        folder / "m.yaml",
        f"""
        workload: {{kind: command, run: "{{python}} job.py {{story}}"}}
        matrix: {{story: [{", ".join(CAUGHT)}]}}
        """,
    )
    run = harness_json("run", matrix, "--emulate", "1xL4", cwd=folder, code=1)
    return by_param(run, "story")


@pytest.mark.parametrize("story", CAUGHT)
def test_caught_ooms(stories, story):
    case = stories[story]
    assert case["ranks"]
    assert sum(rank["caught_ooms"] for rank in case["ranks"]) == CAUGHT[story]
    assert any("survived" in note for note in case["notes"]) == bool(CAUGHT[story])


def test_a_script_is_not_told_an_engines_settings(stories):
    advice = " ".join(stories["cascades"]["failure"]["advice"])
    assert "larger than the whole GPU" in advice
    assert "max_" not in advice
