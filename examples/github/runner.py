"""A stand-in for GitHub's runner, which plays a workflow's jobs in turn on this machine."""

import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import yaml

from examples.ci_history import git
from examples.github.actions import ACTIONS
from examples.github.expressions import filled, holds
from examples.github.service import FORK_ID, READS_ACTIONS, REPOSITORY, REPOSITORY_ID

WORKFLOW = ".github/workflows/memory.yml"
#: A real runner's variables. With `ImageOS`, a job would take this machine for a disposable one.
_RUNNERS = ("GITHUB_", "ImageOS")
#: The runner's two forms of a command. The older may stand anywhere in a line.
_COMMANDS = [re.compile(r"^\s*::([\w-]+) ?(.*?)::(.*)"), re.compile(r"##\[([\w-]+) ?(.*?)\](.*)")]


class WorkflowRun:
    def __init__(self, github, event, branch, inputs=None, fork=False):
        """A pull request is from `branch` into main."""
        github.runs += 1
        self.github, self.id = github, github.runs
        #: By job.
        self.results, self.summaries = {}, {}
        #: Every command that the runner obeyed, as its name, properties and message.
        self.commands = []
        head = sha = git(github.origin, "rev-parse", f"refs/heads/{branch}")
        owner = FORK_ID if fork else REPOSITORY_ID
        self.origin = {"id": self.id, "head_sha": head, "head_repository_id": owner}
        payload, ref = {"repository": {"default_branch": "main"}}, branch
        if event == "pull_request":
            tree = git(github.origin, "merge-tree", "--write-tree", "main", head)
            sha = git(github.origin, "commit-tree", tree, "-p", "main", "-p", head, "-m", "Merge")
            source = {"sha": head, "repo": {"full_name": "someone/engine" if fork else REPOSITORY}}
            payload["pull_request"] = {"number": 1, "base": {"ref": "main"}, "head": source}
            ref = "1/merge"
        self.workflow = yaml.safe_load(git(github.origin, "show", f"{sha}:{WORKFLOW}"))
        if event == "workflow_dispatch":
            declared = self.workflow["on"][event]["inputs"]
            payload["inputs"] = {n: i.get("default", "") for n, i in declared.items()} | inputs
        self.context = {
            "event_name": event,
            "sha": sha,
            "ref_name": ref,
            "run_id": self.id,
            "repository": REPOSITORY,
            "repository_id": REPOSITORY_ID,
            "workflow_ref": f"{REPOSITORY}/{WORKFLOW}@refs/heads/{ref}",
            "server_url": "https://github.example",
            "api_url": github.url,
            "event": payload,
        }

    @property
    def conclusion(self):
        jobs = self.workflow["jobs"]
        counted = (r for name, r in self.results.items() if "continue-on-error" not in jobs[name])
        failed = any(each["result"] not in ("success", "skipped") for each in counted)
        return "failure" if failed else "success"

    def play(self, *only):
        """Plays every job, or runs these again."""
        for name in only or self.workflow["jobs"]:
            self.results[name] = self._play_job(name, self.workflow["jobs"][name])
        return self

    def _play_job(self, name, job):
        needs = {each: self.results[each] for each in job.get("needs", ())}
        contexts = {
            "github": self.context,
            "inputs": self.context["event"].get("inputs", {}),
            "needs": needs,
            "always": lambda: True,
            "success": lambda: all(each["result"] == "success" for each in needs.values()),
        }
        if not holds(job.get("if"), contexts):
            return {"result": "skipped", "outputs": {}}
        shards = job.get("strategy", {}).get("matrix", {}).get("shard", [None])
        played = [PlayedJob(self, name, job, contexts | {"matrix": {"shard": n}}) for n in shards]
        passed = [each.play() for each in played]
        outputs = filled(job.get("outputs", {}), played[-1].contexts)
        return {"result": "success" if all(passed) else "failure", "outputs": outputs}


class PlayedJob:
    """On a fresh runner."""

    def __init__(self, run, name, job, contexts):
        self.run, self.github, self.name, self.job = run, run.github, name, job
        self.workspace, self.temp = (self.github.home / "runner" / n for n in ("engine", "_temp"))
        self.passed, self.path = True, [os.environ["PATH"]]
        rights = job.get("permissions", run.workflow["permissions"])
        hosted = "github-hosted" if "ubuntu" in job["runs-on"] else "self-hosted"
        self.contexts = contexts | {
            "github": run.context | {"token": READS_ACTIONS if "actions" in rights else "other"},
            "runner": {"temp": str(self.temp), "arch": "X64", "environment": hosted},
            "steps": {},
            "success": lambda: self.passed,
        }

    def play(self):
        print(f"\n--- {filled(self.job['name'], self.contexts)}", flush=True)
        shutil.rmtree(self.temp.parent, ignore_errors=True)
        for folder in (self.workspace, self.temp):
            folder.mkdir(parents=True)
        for step in self.job["steps"]:
            if holds(step.get("if"), self.contexts):
                try:
                    outputs = self._use(step) if "uses" in step else self._shell(step)
                except (RuntimeError, subprocess.CalledProcessError) as error:
                    print(f"Error: {error}")
                    self.passed, outputs = False, {}
                self.contexts["steps"][step.get("id")] = {"outputs": outputs or {}}
        return self.passed

    def _use(self, step):
        return ACTIONS[step["uses"].partition("@")[0]](self, filled(step["with"], self.contexts))

    def _shell(self, step):
        names = ("OUTPUT", "PATH", "STEP_SUMMARY", "EVENT_PATH")
        files = {name: self.temp / name.lower() for name in names}
        for name, file in files.items():
            file.write_text(json.dumps(self.run.context["event"]) if name == "EVENT_PATH" else "")
        told = {n.upper(): value for n, value in self.run.context.items() if n != "event"} | files
        env = {name: value for name, value in os.environ.items() if not name.startswith(_RUNNERS)}
        env |= {f"GITHUB_{name}": str(value) for name, value in told.items()}
        env |= {"CI": "true", "RUNNER_TEMP": str(self.temp), "PATH": os.pathsep.join(self.path)}
        env |= filled(self.job.get("env", {}) | step.get("env", {}), self.contexts)
        with subprocess.Popen(
            ["bash", "--noprofile", "-eo", "pipefail", "-c", filled(step["run"], self.contexts)],
            cwd=self.workspace,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as shell:
            self.run.commands += obey(shell.stdout)
        self.passed &= shell.returncode == 0
        self.path[:0] = files["PATH"].read_text().splitlines()
        if 0 < files["STEP_SUMMARY"].stat().st_size <= 1 << 20:
            self.run.summaries[self.name] = files["STEP_SUMMARY"].read_text("utf-8")
        return dict(line.split("=", 1) for line in files["OUTPUT"].read_text().splitlines())


def obey(log):
    """Prints a step's log, and yields the commands in it that the runner would obey."""
    stopped_by = None
    for line in log:
        match = next(filter(None, (form.search(line) for form in _COMMANDS)), None)
        name, properties, message = match.groups() if match else (None, "", "")
        if name and name == stopped_by:
            stopped_by = None
        elif stopped_by or not name:
            print(line.rstrip("\n"), flush=True)
        elif name == "stop-commands":
            stopped_by = message
        else:
            pairs = (each.partition("=") for each in properties.split(",") if each)
            yield name, {key: unquote(value) for key, _, value in pairs}, unquote(message)
