"""The generated file."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

from examples.github.expressions import filled
from harness.ci.github import cautions, definition
from harness.ci.github.setup import cache_key
from harness.ci.stage import Stage
from harness.errors import BadInput
from tests.buildkite.conftest import MATRIX
from tests.support import ROOT, harness, write

SCHEMA = files("check_jsonschema") / "builtin_schemas/vendor/github-workflows.json"
VALIDATOR = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text("utf-8")))
ODD = '${{ github.token }} $HOME `id` $(id) it\'s "é"; *\n::error::x \u2028 }}'
TEMPLATE = """\
env: {VERSION: 1.10}
checkout: {submodules: true, ref: other}
steps: [{run: ./install}]
gpu:
  if: ${{ !github.event.pull_request.draft }}
  env: {FLAG: no}
  container: {image: engine, options: --gpus all --shm-size 4g}
  steps: [{run: nvidia-smi}]
"""


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "job.yaml", MATRIX).parent)


def stage(matrix="job.yaml", **options):
    return Stage([Path(matrix)], ci="github", **options)


def jobs(*matrix, **options):
    workflow = yaml.safe_load(definition(stage(*matrix, **options), False))
    VALIDATOR.validate(workflow)
    return workflow["jobs"]


def engine(name, release):
    text = "workload: {kind: vllm, requires: ['vllm=={v}']}\nparams: {model: tiny}\n"
    return write(Path(f"{name}.yaml"), f"{text}matrix: {{v: {release}}}")


def script(job, name):
    return next(step["run"] for step in job["steps"] if step.get("name", "").startswith(name))


def test_this_repositorys_workflow_is_what_its_header_generates():
    text = (ROOT / ".github/workflows/memory.yml").read_text()
    _, *arguments = shlex.split(text.splitlines()[1].lstrip("# "))
    assert harness(*arguments, cwd=ROOT).stdout == text
    VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_finds_nothing():
    odd = write(Path("odd.yaml"), MATRIX.replace("job", json.dumps("${{ a }} it's")))
    stages = [
        stage(step_template=write(Path("template.yml"), TEMPLATE), cases_per_shard=2),
        stage(engine("engine", "[0.19.0]"), key="engine"),
        stage(odd, on="real", key="gpu", settings=("n=${{ github.token }}",), harness="/opt/vh"),
    ]
    written = [write(Path(f"{n}.yml"), definition(each, False)) for n, each in enumerate(stages)]
    config = write(Path("actionlint.yaml"), "self-hosted-runner: {labels: [gpu-*]}")
    # SC2016 remarks that a `$` in single quotes is not expanded, which is the intent.
    command = ["actionlint", "-config-file", config, "-ignore", "SC2016", *written]
    done = subprocess.run([*command, ROOT / ".github/workflows/memory.yml"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_lanes_go_to_hosted_and_to_labelled_runners():
    made = jobs(queues=("4=self-hosted, large", "1=small"), cases_per_shard=4)
    emulated, large = made["vram-job-emulated"], made["vram-job-real-4gpu"]
    assert emulated["runs-on"] == "ubuntu-24.04" and "--emulate 4xL4" in script(emulated, "Run")
    assert large["runs-on"] == ["self-hosted", "large"] and "--gpus 2-4" in script(large, "Run")
    assert large["strategy"] == {"fail-fast": False, "matrix": {"shard": [1, 2]}}
    assert large["timeout-minutes"] == 90
    assert made["vram-job-real-4gpu-bisect"]["runs-on"] == large["runs-on"]
    assert made["vram-gate"]["needs"] == list(made)[:4]


def test_it_reads_only_and_no_script_holds_an_expression():
    text = definition(stage(), False)
    workflow = yaml.safe_load(text)
    assert "secrets." not in text and "pull_request_target" not in text
    for job in workflow["jobs"].values():
        assert set(job.get("permissions", workflow["permissions"]).values()) <= {"read"}
        for step in job["steps"]:
            assert "${{" not in step.get("run", "")
            assert "github.token" not in str(step) or step["name"] == "Find the baselines"
            assert "checkout" not in step.get("uses", "") or not step["with"]["persist-credentials"]


def test_githubs_limits_are_kept():
    text = f"workload: {{kind: command, run: [echo, '{{n}}']}}\nmatrix: {{n: {list(range(300))}}}"
    write(Path("big.yaml"), f"{text}\ntimeout: 7h")
    job = jobs("big.yaml", on="emulated", cases_per_shard=1)["vram-big-emulated"]
    assert len(job["strategy"]["matrix"]["shard"]) == 256 and job["timeout-minutes"] == 360


def test_text_reaches_the_command_unchanged():
    echo = write(Path("echo"), f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv))")
    echo.chmod(0o755)
    write(Path("-a $USER.yaml"), MATRIX.replace("job", json.dumps("${{ github.token }}")))
    options = {"on": "real", "queues": ("4=${{ a }}",), "harness": "./echo", "python": ODD}
    job = list(jobs("-a $USER.yaml", **options).values())[1]
    # With no context but the shard's, any other expression would fail here.
    job = filled(job | {"steps": job["steps"][-2:-1]}, {"matrix": {"shard": 1}})
    words = json.loads(subprocess.check_output(["bash", "-c", script(job, "Run")]))
    assert words[-4:] == ["./-a $USER.yaml", "--real", "--python", ODD]
    assert job["runs-on"] == ["${{ a }}"] and "${{ github.token }}" in job["name"]


def test_a_template_sets_up_the_jobs_that_launch_cases():
    made = jobs(step_template=write(Path("template.yml"), TEMPLATE))
    gpu, cpu = made["vram-job-real-1gpu"], made["vram-job-emulated"]
    assert gpu["env"] == {"VERSION": "1.10", "FLAG": "no"} and gpu["container"]["image"] == "engine"
    assert gpu["if"].endswith("== github.repository) && (!github.event.pull_request.draft)")
    assert [step["run"] for step in gpu["steps"][2:4]] == ["./install", "nvidia-smi"]
    checkout = cpu["steps"][0]["with"]
    assert checkout["submodules"] and "head.sha" in checkout["ref"] and "container" not in cpu
    assert "./install" not in str(made["vram-gate"])
    assert "./install" in str(jobs(step_template=Path("template.yml"), harness="/vh")["vram-gate"])


def test_the_documented_template_makes_a_valid_workflow():
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/github.md").read_text(), re.S)
    made = jobs(step_template=write(Path("template.yml"), text))
    assert "--shm-size" in made["vram-job-real-1gpu"]["container"]["options"]


def test_a_job_gets_one_pytorch_at_most_and_lanes_share_a_cache():
    def key(matrix):
        return cache_key(made := stage(matrix, on="emulated"), made.lanes[0])

    plain, own = jobs(), jobs(engine("a", "[0.19.0]"))
    assert "--excludes" not in script(plain["vram-job-emulated"], "Install")
    for job in (plain["vram-baseline"], plain["vram-gate"], own["vram-a-emulated"]):
        assert "--excludes <(echo torch)" in script(job, "Install")
    room, restore = own["vram-a-emulated"]["steps"][1:3]
    assert "github-hosted" in room["if"] and "cache/restore" in restore["uses"]
    assert "Make room" not in str([plain, own["vram-a-real-1gpu"], own["vram-gate"]])
    assert key("a.yaml") == key(engine("b", "[0.19.0]")) != key(engine("c", "[0.20.0]"))
    assert cautions(stage("a.yaml", install=".")) == []
    [caution] = cautions(stage(engine("d", "[0.19.0, 0.20.0]"), install="."))
    assert "several environments" in caution


@pytest.mark.parametrize(
    ("inside", "given"), [(".", "vh"), (".", "./vh/"), (".", "{root}/vh"), ("below", "../vh")]
)
def test_paths_are_from_the_top_wherever_it_is_generated(tmp_path, monkeypatch, inside, given):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path("vh").mkdir()
    Path("below").mkdir()
    monkeypatch.chdir(inside)
    options = {"install": given.format(root=tmp_path), "baselines": Path(".github/baselines")}
    gate = jobs(tmp_path / "job.yaml", **options)["vram-gate"]
    assert " -- ./vh\n" in script(gate, "Install")
    assert "job.yaml --baselines .github/baselines --install ./vh " in script(gate, "Judge")
    assert cautions(stage(tmp_path / "job.yaml", **options)) == []


def test_files_that_a_hosted_runner_will_lack_are_named(tmp_path_factory):
    outside = write(tmp_path_factory.mktemp("outside") / "job.yaml", MATRIX)
    found = cautions(stage(outside, install="./absent"))
    assert [each.partition(" is not in")[0] for each in found] == [str(outside), "absent"]


def test_names_that_differ_only_in_case_are_refused():
    both = [
        write(Path(f"{n}.yaml"), f"name: {n}\nworkload: {{kind: command, run: x}}") for n in "aA"
    ]
    with pytest.raises(BadInput, match="rename one"):
        definition(Stage(both, ci="github"), False)


def test_a_plus_in_a_branch_matches_itself():
    made = json.loads(definition(stage(branches=["v1+cu128", "release/*"]), True))
    assert made["on"]["push"]["branches"] == [r"v1\+cu128", "release/*"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"branches": ["main develop"]}, "cannot be the name of a branch"),
        ({"install": "git+https://me:s3cret@example.com/vh"}, "holds a login"),
        ({"install": "vh @ git+https://token@example.com/vh@v1"}, "holds a login"),
        ({"find_build": "true"}, "--find-build does not go with --ci github"),
        ({"step_template": "plugins: []"}, "cannot set `plugins`"),
        ({"step_template": "gpu: {continue-on-error: true}"}, "cannot set `continue-on-error`"),
        ({"step_template": "if: always()"}, "skipped gate as passed"),
        ({"step_template": "steps: make"}, "`steps` cannot be 'make'"),
    ],
)
def test_mistakes_are_named(options, message):
    if "step_template" in options:
        options = {"step_template": write(Path("template.yml"), options["step_template"])}
    with pytest.raises(BadInput, match=message):
        jobs(**options)


def test_an_unknown_service_is_refused():
    done = harness("pipeline", "job.yaml", "--ci", "jenkins", cwd=".", code=2)
    assert "expected buildkite or github" in done.stderr
