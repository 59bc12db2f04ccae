"""Small repositories, and a workload that is quick because it needs no torch."""

import hashlib
import os
import subprocess

from tests.support import write

_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "a@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}
#: Fails as PyTorch would, if `need` is above the limit in its first argument.
PRETEND = """
import sys
if need > int(sys.argv[1]):
    sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")
"""


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        command = ["git", "-C", self.path, *arguments]
        return subprocess.check_output(command, env=os.environ | _GIT, text=True).strip()

    def commit(self, files=(), subject="Tidy up"):
        for name, text in dict(files).items():
            write(self.path / name, text)
        if files:
            self.git("add", *files)
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def merge(self, branch):
        self.git("merge", "-q", "--no-ff", "-m", f"Merge {branch}", branch)
        return self.git("rev-parse", "HEAD")

    def contents(self):
        """Every file, those in .git included."""
        files = (file for file in self.path.rglob("*") if file.is_file())
        return {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def revisions(found, key="culprits"):
    return [each["revision"] for each in found[key]]
