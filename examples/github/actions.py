"""Stand-ins for the actions that the workflow uses. Each takes the job and the step's inputs."""

import fnmatch
import os
import shutil
import zipfile
from pathlib import Path

from examples.ci_history import git


def checkout(job, given):
    folder, everything = job.workspace, given.get("fetch-depth") == "0"
    git(folder, "init")
    git(folder, "remote", "add", "origin", job.github.origin.as_uri())
    if everything:
        git(folder, "fetch", "origin", "+refs/heads/*:refs/remotes/origin/*")
    git(folder, "fetch", *["--depth=1"] * (not everything), "--", "origin", given["ref"])
    git(folder, "checkout", "--detach", "FETCH_HEAD")
    if given.get("persist-credentials") == "false":  # As in a private repository.
        git(folder, "remote", "set-url", "origin", "/no/credentials")


def upload_artifact(job, given):
    path = given["path"]
    root = job.workspace / path.partition("*")[0]
    found = (file for top in job.workspace.glob(path) for file in (top, *top.rglob("*")))
    if files := [file for file in found if file.is_file() and not file.name.startswith(".")]:
        taken = [each["name"] for each in job.github.artifacts_of(job.run.id)]
        if given["name"] in taken and given.get("overwrite") != "true":
            raise RuntimeError(f"an artifact named {given['name']} exists in this run")
        with zipfile.ZipFile(job.github.add_artifact(given["name"], job.run.origin), "w") as zipped:
            for file in files:
                zipped.write(file, file.relative_to(root))


def download_artifact(job, given):
    listed, pattern = job.github.artifacts_of(job.run.id), given.get("name") or given["pattern"]
    found = [each for each in listed if fnmatch.fnmatchcase(each["name"], pattern)]
    if not found and "name" in given:
        raise RuntimeError(f"Artifact '{pattern}' not found")
    for artifact in found:
        apart = len(found) > 1 and given.get("merge-multiple") != "true"
        with zipfile.ZipFile(job.github.file_of(artifact)) as zipped:
            zipped.extractall(job.workspace / given["path"] / (artifact["name"] * apart))


def restore_cache(job, given):
    entry = job.github.home / "caches" / given["key"]
    for kept, place in _cached(entry, given):
        if kept.exists():
            shutil.copytree(kept, place, symlinks=True, copy_function=os.link)
    return {"cache-hit": "true" if entry.exists() else ""}


def save_cache(job, given):
    for kept, place in _cached(job.github.home / "caches" / given["key"], given):
        if place.exists() and not kept.exists():
            shutil.copytree(place, kept, symlinks=True, copy_function=os.link)


def _cached(entry, given):
    """The home folder is this machine's own, which lasts anyway."""
    places = [Path(line) for line in given["path"].splitlines() if not line.startswith("~")]
    return [(entry / str(number), place) for number, place in enumerate(places)]


ACTIONS = {
    "actions/checkout": checkout,
    "actions/upload-artifact": upload_artifact,
    "actions/download-artifact": download_artifact,
    "actions/cache/restore": restore_cache,
    "actions/cache/save": save_cache,
}
