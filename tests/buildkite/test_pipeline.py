import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness.ci.buildkite import agent
from harness.ci.buildkite.markup import pipeline
from harness.ci.buildkite.steps import cautions, stage_steps
from harness.ci.stage import Stage
from harness.errors import BadInput
from tests.buildkite.builds import check_schema
from tests.support import ROOT, environ, write

pytestmark = pytest.mark.usefixtures("build")
JOB = [Path("job.yaml")]


def steps(matrices=JOB, **options):
    document = yaml.safe_load(pipeline(stage_steps(Stage(matrices, **options))))
    check_schema(document)
    return {step["key"]: step for step in document["steps"]}


def test_this_repository_uploads_a_valid_stage(build):
    check_schema(yaml.safe_load((ROOT / ".buildkite/pipeline.yml").read_text()))
    path = os.pathsep.join([os.environ["PATH"], os.path.dirname(sys.executable)])
    subprocess.run([ROOT / ".buildkite/memory"], env=environ(PATH=path), check=True)
    uploaded = yaml.safe_load((build / "uploads/0.yml").read_text())
    check_schema(uploaded)
    made = {step["key"]: step for step in uploaded["steps"]}
    assert made["vram-quickstart-emulated"]["commands"][-1].endswith("--emulate 4xL4")
    assert made["vram-quickstart-real-4gpu"]["commands"][-1].endswith("--real")
    assert made["vram-quickstart-real-4gpu"]["agents"] == {"queue": "gpu-4"}
    with pytest.raises(jsonschema.ValidationError):
        check_schema({"steps": [{"command": "true", "paralelism": 2}]})


def test_cases_go_to_the_smallest_queue_that_fits():
    made = steps(queues=("4=large", "1=small"), cases_per_shard=4)
    small, large = made["vram-job-real-1gpu"], made["vram-job-real-4gpu"]
    assert small["agents"] == {"queue": "small"} and small["commands"][0].endswith("--gpus 1")
    assert large["agents"] == {"queue": "large"} and large["commands"][0].endswith("--gpus 2-4")
    assert "parallelism" not in small and large["parallelism"] == 2
    # Three cases of ten minutes, each perhaps run again, and half an hour to set up.
    assert large["timeout_in_minutes"] == 90
    waits_for = {each["step"] for each in made["vram-gate"]["depends_on"] if each["allow_failure"]}
    assert waits_for == set(made) - {"vram-baseline", "vram-gate"}
    for step in made.values():
        rules = [(r["exit_status"], r.get("signal_reason")) for r in step["retry"]["automatic"]]
        # A timeout is -1 with the reason `cancel`, which a rule without a reason would match.
        assert rules == [(3, None), (-1, "none"), (-1, "agent_stop")]
        assert step["soft_fail"] == [{"exit_status": 4}]


def test_shards_grow_to_stay_within_the_quota():
    text = f"workload: {{kind: command, run: [echo, '{{n}}']}}\nmatrix: {{n: {list(range(600))}}}"
    made = steps([write(Path("big.yaml"), text)], cases_per_shard=1)
    assert 400 <= sum(step.get("parallelism", 1) for step in made.values()) <= 500


def test_a_template_keeps_its_plugins_conditions_and_variables():
    template = """\
    if: build.branch != "docs"
    command: ./install $BUILDKITE_COMMIT
    depends_on: image
    env: {VERSION: 1.10, FLAG: no}
    agents: [queue=cpu, os=linux]
    plugins: [secrets#v1]
    gpu:
      timeout_in_minutes: 5
      plugins: {docker#v5: {gpus: all}}
    """
    made = steps(step_template=write(Path("step.yml"), template))
    gpu, gate = made["vram-job-real-2gpu"], made["vram-gate"]
    assert gpu["plugins"] == ["secrets#v1", {"docker#v5": {"gpus": "all"}}]
    assert gpu["agents"] == {"queue": "gpu-2", "os": "linux"} and gpu["timeout_in_minutes"] == 5
    assert gpu["depends_on"] == ["image", "vram-baseline"]
    assert gate["plugins"] == ["secrets#v1"] and gate["agents"]["queue"] == "cpu"
    for step in made.values():
        assert step["if"] == 'build.branch != "docs"'
        assert step["env"] == {"VERSION": "1.10", "FLAG": "no"}
        assert step["commands"][0] == "./install $BUILDKITE_COMMIT"


def test_the_documented_template_is_complete_and_a_bare_one_is_warned_of():
    page = (ROOT / "docs/how-to/buildkite.md").read_text()
    [text] = (part for part in re.findall(r"```yaml\n(.*?)```", page, re.S) if "docker#" in part)
    options = {"step_template": write(Path("step.yml"), text), "store": Path("/mnt/vram-runs")}
    assert "vram-gate" in steps(**options) and cautions(Stage(JOB, **options)) == []

    write(
        Path("step.yml"), "plugins: [{docker#v5: {mount-buildkite-agent: true, volumes: [a:/b]}}]"
    )
    on_cpu, on_gpu = cautions(Stage(JOB, **options))
    assert on_cpu.endswith("shm-size: 4gb, volumes: [/mnt/vram-runs:/mnt/vram-runs].")
    assert on_gpu.endswith("needs propagate-environment: true, shm-size: 4gb.")


def test_text_reaches_the_command_unchanged_through_upload_and_shell(build):
    odd = '$HOME ${HOME} $$ \\$HOME \\\\$HOME `id` $(id) it\'s "é"; *\nnext'
    echo = write(Path("echo"), f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv))")
    echo.chmod(0o755)
    matrix = write(Path("-a $USER.yaml"), Path("job.yaml").read_text().replace("job", "a $USER"))
    stage = Stage([matrix], on="real", queues=("4=$HOME",), harness="./echo", python=odd)
    agent.add_steps(pipeline(stage_steps(stage)))

    step = yaml.safe_load((build / "uploads/0.yml").read_text())["steps"][1]
    words = json.loads(subprocess.check_output(["bash", "-c", step["commands"][0]]))
    assert words[-4:] == ["./-a $USER.yaml", "--real", "--python", odd]
    assert step["agents"] == {"queue": "$HOME"} and "a $USER" in step["label"]


def test_a_profile_beside_the_matrix_is_found_from_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT / "matrices")
    made = steps([Path("incidents/dp-graphs.yaml")], on="emulated")
    *_, matrix, _, box = shlex.split(made["vram-dp-graphs-emulated"]["commands"][0])
    assert matrix.endswith("incidents/dp-graphs.yaml")
    assert box.startswith("4x./") and box.endswith("profiles/l4-2025.yaml") and ".." not in box


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queues": ("2=small",)}, "takes 4 GPUs, and no --queue"),
        ({"queues": ("large",)}, "expected GPUS=NAME"),
        ({"on": "gpu"}, "emulated, real or both"),
        ({"key": "a b"}, "--key"),
        ({"emulate": "1xL4"}, "GPUs"),
        ({"max_jobs": 3}, "at least 6 jobs"),
        ({"matrices": JOB * 2}, "both named job"),
        ({"step_template": "key: mine"}, "cannot set `key`"),
        ({"step_template": "- command: x"}, "one step's keys"),
        ({"step_template": "gpu: {branches: main}"}, "without some of its shards"),
    ],
)
def test_mistakes_are_named(options, message):
    if "step_template" in options:
        options = {"step_template": write(Path("step.yml"), options["step_template"])}
    with pytest.raises(BadInput, match=message):
        steps(**options)
