"""Reading a repository, and checking it out elsewhere."""

import pytest

from harness.errors import BadInput
from harness.search.revisions.history import Unusable
from harness.search.revisions.repository import Repository
from harness.search.revisions.worktree import Patch, Worktree
from tests.bisect.repos import Repo
from tests.support import write


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "a repo")


def test_the_line_follows_first_parents_and_passes_through_a_fork(repo):
    root, fork = repo.commit(), repo.commit(subject="Fork")
    repo.git("switch", "-qc", "side")
    side = repo.commit({"side": ""})
    repo.git("switch", "-q", "main")
    main, merge = repo.commit({"main": ""}), repo.merge("side")
    repository = Repository.open(repo.path)
    assert repository.line(root, merge) == [root, fork, main, merge]
    assert repository.line(side, main) == [side, fork, main]
    assert repository.branch(side, [main]) == [fork, side]


def test_a_shallow_clone_says_how_to_get_its_history(repo, tmp_path):
    first, _ = repo.commit(), repo.commit()
    repo.git("clone", "-q", "--depth=1", repo.path.as_uri(), str(tmp_path / "shallow"))
    with pytest.raises(BadInput, match="git fetch --unshallow"):
        Repository.open(tmp_path / "shallow").resolve(first, "--good")


def test_a_work_tree_holds_one_commit_with_its_submodules_and_tags(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"version": "1"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.path), "lib")
    old = repo.commit({"gone/a.py": "", "kept/a.py": ""})
    repo.git("tag", "v1")
    library.commit({"version": "2"})
    repo.git("-C", "lib", "pull", "-q")
    repo.git("rm", "-qr", "gone")
    repo.git("add", "lib")
    new, before = repo.commit(), repo.contents()

    tree = Worktree(Repository.open(repo.path), tmp_path / "tree")
    tree.switch(old)
    assert (tree.path / "lib/version").read_text() == "1"
    left = [write(tree.path / n, "") for n in ("gone/__pycache__/a", "kept/__pycache__/a", "out")]
    tree.switch(new)
    assert (tree.path / "lib/version").read_text() == "2"
    assert [file.exists() for file in left] == [False, True, False]
    assert repo.git("-C", str(tree.path), "describe", "--tags", "--abbrev=0") == "v1"
    assert repo.contents() == before


def test_a_patch_is_applied_found_applied_or_refused(repo, tmp_path):
    unrelated, old, fixed = (repo.commit({"a": text}) for text in ("other\n", "old\n", "new\n"))
    repository = Repository.open(repo.path)
    (tmp_path / "fix").write_text(repo.git("show", fixed), encoding="utf-16")
    patch = Patch.read(str(tmp_path / "fix"), repository)
    for commit, given in ((old, patch), (fixed, patch), (old, Patch.read(fixed, repository))):
        tree = Worktree(repository, tmp_path / commit / given.name[-3:])
        tree.switch(commit, [given])
        assert (tree.path / "a").read_text() == "new\n"
    with pytest.raises(Unusable, match="does not apply"):
        Worktree(repository, tmp_path / "tree").switch(unrelated, [patch])
    with pytest.raises(BadInput, match="not a patch"):
        Patch.read(str(repo.path / "a"), repository)
