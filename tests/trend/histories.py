"""Real git repositories, and stores of runs that are built from the models."""

import subprocess
from datetime import datetime, timedelta, timezone

import harness
from harness.metrics import Metrics
from harness.results.model import Invocation, Limits
from harness.units import MiB
from tests.report import samples

WHO = ("-c", "user.name=T", "-c", "user.email=t@t.invalid", "-c", "commit.gpgSign=false")


class Project:
    def __init__(self, root, commits, subjects=()):
        self.root, self.store, self.kept = root / "repo", root / "store", 0
        self.root.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")
        # Dates run backwards, so that only the parents give the order.
        entry = "commit refs/heads/main\ncommitter T <t@t.invalid> {} +0000\ndata <<.\n{}\n.\n"
        subjects = dict(subjects)
        script = (entry.format(2**30 - n, subjects.get(n, f"Change {n}")) for n in range(commits))
        self.git("fast-import", "--quiet", stdin="".join(script))
        self.commits = self.git("rev-list", "--reverse", "main").split()

    def git(self, *arguments, stdin=None):
        command = ["git", *WHO, "-C", self.root, *arguments]
        return subprocess.check_output(command, input=stdin, text=True).strip()

    def commit(self, *parents, branch=None):
        options = [word for parent in parents for word in ("-p", parent)]
        made = self.git("commit-tree", "main^{tree}", *options, "-m", f"On {parents}, {branch}")
        if branch:
            self.git("update-ref", f"refs/heads/{branch}", made)
        return made

    def keep(self, commit, *cases, lane="lane", folder=None, days_ago=1):
        """Each run is a second later than the one before."""
        commit = self.commits[commit] if isinstance(commit, int) else commit
        run, self.kept = samples.run(cases), self.kept + 1
        age = timedelta(days=days_ago, seconds=-self.kept)
        run.started = (datetime.now(timezone.utc) - age).isoformat()
        run.invocation = Invocation(matrix="memory.yaml")
        for each in cases:
            if each.environment:
                each.environment.commit = commit
        file = (folder or self.store / commit / lane) / "run.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(run.to_json())
        return file

    def fill(self, sizes):
        """None is a commit with no run."""
        for number, size in enumerate(sizes):
            if size is not None:
                self.keep(number, case(size))
        return self

    def trend(self, **options):
        return harness.read_trend(self.store, self.root, **options)

    def changes(self, trend=None):
        """Each as its kind, and the numbers of its two commits."""
        return [
            (change.kind, self.commits.index(change.previous), self.commits.index(change.commit))
            for change in (trend or self.trend()).changes
        ]


def case(mib=300, name="a", status="pass", budget=None, **environment):
    """One whose graphs take this much, and whose headroom follows."""
    made = samples.case({"n": name}, status, graphs=round(mib * MiB))
    made.environment = made.environment.model_copy(update={"torch": "2.8"} | environment)
    made.budgets = {"graph_bytes": Limits(max=budget * MiB)} if budget else {}
    made.metrics = Metrics.worst([rank.metrics for rank in made.ranks])
    return made


def graphs(trend):
    return [series for series in trend.series if series.metric == "graph_bytes"]


def two_steps_and_a_creep(root, subject="Capture more sizes"):
    """With a spike, a budget and a new PyTorch, which must not be taken for more."""
    project = Project(root, 200, {30: subject})
    for n in set(range(200)) - {118, 119, 120, 121}:
        size = 300 + 100 * (n >= 30) + min(max(n - 50, 0), 48) + 64 * (n >= 120) + 90 * (n == 160)
        torch = "2.9" if n >= 180 else "2.8"
        project.keep(n, case(size + 200 * (n >= 180), budget=800, torch=torch), case(name="flat"))
    return project
