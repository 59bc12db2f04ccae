"""How a job gets the harness and its environments, within a hosted runner's disk."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness import __version__
from harness.cache import key_of
from harness.ci.github.markup import JobStep, action, expression, shell_literal
from harness.ci.stage import Lane, Stage
from harness.matrix import Case
from harness.matrix.kinds import workload_kinds

_VENDORED = "./tools/vram-harness"
#: The harness's own environment, and those for `requires`.
_CACHED = f"{expression('runner.temp')}/vram-harness\n~/.cache/vram-harness/environments\n"
_INSTALL = """\
venv="$RUNNER_TEMP/vram-harness"
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet uv
"$venv/bin/uv" pip install --quiet --python "$venv" --reinstall-package vram-harness {what}
"""
_WHOLE_ON_PATH = 'echo "$venv/bin" >> "$GITHUB_PATH"\n'
_COMMAND_ON_PATH = """\
mkdir -p "$venv/command" && ln -sf ../bin/vram-harness "$venv/command/"
echo "$venv/command" >> "$GITHUB_PATH"
"""
#: Only a hosted runner's own image sets `ImageOS`, so this does nothing in a job's container.
_MAKE_ROOM = '[ -z "${ImageOS:-}" ] || sudo rm -rf /usr/local/lib/android /usr/share/dotnet'
_ON_HOSTED = "runner.environment == 'github-hosted'"


def installs_itself(stage: Stage) -> bool:
    """Otherwise `--harness` says where the runners have it."""
    return bool(stage.install) or stage.harness == Stage.harness


def install_steps(stage: Stage, lane: Lane | None) -> list[JobStep]:
    """PyTorch is 6 GB, so only a job whose cases run in the harness's environment gets it."""
    if not installs_itself(stage):
        return []
    what = shell_literal(["--", stage.source or _origin(stage) or _VENDORED])
    if lane and _needs_torch(stage, lane):
        script = _INSTALL.format(what=what) + _WHOLE_ON_PATH
    else:
        script = _INSTALL.format(what=f"--excludes <(echo torch) {what}") + _COMMAND_ON_PATH
    return [{"name": "Install vram-harness", "run": script}]


def room_steps(stage: Stage, lane: Lane) -> list[JobStep]:
    """An engine's environment is 10 GB, and its cache's archive must lie beside it for a while."""
    if not (lane.box and _large_environments(stage, lane)):
        return []
    return [{"name": "Make room for the engine", "if": _ON_HOSTED, "run": _MAKE_ROOM}]


def cache_steps(stage: Stage, lane: Lane) -> tuple[JobStep, JobStep]:
    """Those that restore and save. A runner of your own keeps its environments on its disk."""
    wanted = expression(f"needs.{stage.key}-baseline.outputs.{lane.key}")
    inputs = {"path": _CACHED, "key": f"vram-harness-{expression('runner.arch')}-{wanted}"}
    # Only that pull request could read what one saved, and it would push the branch's cache out.
    saves = "github.event_name == 'push' && matrix.shard == 1"
    missed = "steps.environments.outputs.cache-hit != 'true'"
    return (
        {"id": "environments"} | action("cache/restore", inputs, _ON_HOSTED),
        action("cache/save", inputs, f"{_ON_HOSTED} && {saves} && {missed}"),
    )


def cache_key(stage: Stage, lane: Lane) -> str:
    """Lanes with the same requirements share one entry."""
    template = stage.step_template.read_bytes().hex() if stage.step_template else None
    where = (stage.cpu_queue, stage.harness, stage.source, template)
    return key_of(__version__, where, _needs_torch(stage, lane), _environments(stage, lane))


def cautions(stage: Stage) -> list[str]:
    found = []
    if installs_itself(stage) and not (stage.install or _origin(stage)):
        found.append(
            f"The jobs will install the harness from a copy at {_VENDORED}. To name a git URL or "
            "another folder, pass --install."
        )
    files = [*stage.matrices, *filter(None, [stage.step_template])]
    if stage.install and stage.install.startswith((".", "/")):
        files.append(Path(stage.install.partition("[")[0]))
    for file in () if stage.cpu_queue else files:
        if not file.exists() or Path(stage.in_checkout(file)).is_absolute():
            found.append(f"{file} is not in the repository, so a hosted runner will not have it.")
    for lane in stage.lanes:
        copies = len(_large_environments(stage, lane)) + _needs_torch(stage, lane)
        if lane.box and not stage.cpu_queue and copies > 1:
            found.append(
                f"{lane.matrix.name} needs several environments with PyTorch, and a hosted "
                "runner's disk may hold only one. Split the matrix, or pass --cpu-queue."
            )
    return found


def _origin(stage: Stage) -> str | None:
    """Where this copy was installed from, if a runner could install it from there too."""
    try:
        record = json.loads(
            metadata.distribution("vram-harness").read_text("direct_url.json") or "{}"
        )
    except metadata.PackageNotFoundError:
        return None
    if not record:  # From an index.
        return f"vram-harness=={__version__}"
    url = urlsplit(record["url"])
    if url.scheme == "file":
        path = Path(stage.in_checkout(Path(unquote(url.path))))
        return None if path.is_absolute() else f"./{path}".removesuffix("/.")
    vcs, part = record.get("vcs_info"), record.get("subdirectory")
    whole = f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}" if vcs else record["url"]
    return f"{whole}#subdirectory={part}" if part else str(whole)


def _environments(stage: Stage, lane: Lane) -> list[tuple[str, ...]]:
    return sorted({_requires(stage, task.case) for task in lane.tasks} - {()})


def _large_environments(stage: Stage, lane: Lane) -> list[tuple[str, ...]]:
    return [each for each in _environments(stage, lane) if _names_torch(each)]


def _requires(stage: Stage, case: Case) -> tuple[str, ...]:
    named = stage.python or case.workload.python
    return () if named else tuple(case.resolve("python", Path("/checkout"), "HEAD").requires)


def _needs_torch(stage: Stage, lane: Lane) -> bool:
    """An environment without a PyTorch of its own borrows the harness's."""
    return not all(
        stage.python or task.case.workload.python or _names_torch(_requires(stage, task.case))
        for task in lane.tasks
    )


def _names_torch(requires: tuple[str, ...]) -> bool:
    names = {re.split(r"[^\w.-]", line.strip().lower())[0] for line in requires}
    return bool(names & {"torch", *(kind.package for kind in workload_kinds().values())})
