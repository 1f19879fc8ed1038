"""Bringing the agent's commits into the user's repository. They become a new branch, and nothing else changes."""

import itertools
import os
import re
import shlex
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import Git, GitError, ask, inspecting
from astra.base.untrusted.user_config import inspecting_as_user, read_user_config
from astra.storage.trees.rules import parents_and_self
from astra.workbench.git import lfs, packs
from astra.workbench.git.filters import check_commits
from astra.workbench.git.private_git import PrivateGit
from astra.workbench.git.writing import writing_to
from astra.workbench.guard.folding import fold


def bring_back(
    private: PrivateGit,
    checkout: Checkout,
    session: str,
    tip: str,
    pack: bytes,
    hidden: Collection[str],
    fetch: lfs.Fetch,
) -> str:
    """Add the objects in `pack`, point a branch at `tip`, and return the branch's name.

    The pack comes from the sandbox, so it is checked before any of it is written to the user's repository. `hidden` are
    the paths in the workspace at which the sandbox has a stand-in for a file of the user's. `fetch` reads the
    sandbox's LFS objects.
    """
    if not re.fullmatch(r"[0-9a-f]{40,64}", tip):
        raise GitError("The sandbox named no commit")
    config = read_user_config(checkout)
    written = ["objects", "objects/pack", "reftable", "refs/heads/astra"]
    with writing_to(checkout.common_dir, written), inspecting_as_user(config) as git, _git_on_export(private) as inner:
        # In a partial clone, a sound tree may name blobs that were never fetched. Any other must be there.
        unpack = ("index-pack", "--fsck-objects" if checkout.is_partial else "--strict", "--stdin")
        inner(*unpack, stdin=pack, timeout=600)
        inner("rev-list", "--objects", "--quiet", tip, "--not", "--all", timeout=600)
        _refuse_hidden(inner, private, tip, hidden)
        for pointer in check_commits(git, inner, config, private.export, private.prefix, tip):
            lfs.import_object(config, pointer, fetch)
        if private.prefix:
            tip = _graft(git, inner, private.prefix, tip)
        else:
            git(*unpack, stdin=pack, timeout=600)
        for number in itertools.count(1):
            branch = f"astra/{session}" + (f"-{number}" if number > 1 else "")
            old = ask(git, "rev-parse", "-q", "--verify", ref := f"refs/heads/{branch}")
            # Moving a branch must lose no commit, nor change what the user has checked out.
            if old in ("", tip) or (ask(git, "merge-base", old, tip) == old and not _is_checked_out(checkout, ref)):
                git("update-ref", "--no-deref", ref, tip, old)
                break
    return branch


def _is_checked_out(checkout: Checkout, ref: str) -> bool:
    """Whether any worktree is on this branch, or is rebasing it. Only git can read the HEAD of a reftable."""
    for git_dir in (checkout.common_dir, *checkout.common_dir.glob("worktrees/*")):
        rebased = (paths.read(git_dir, f"rebase-{backend}/head-name") for backend in ("merge", "apply"))
        with inspecting(replace(checkout, git_dir=git_dir)) as git:
            if ask(git, "symbolic-ref", "-q", "HEAD") == ref or f"{ref}\n".encode() in rebased:
                return True
    return False


def _refuse_hidden(git: Git, private: PrivateGit, tip: str, hidden: Collection[str]) -> None:
    """Raise if checking out `tip` would overwrite a hidden file.

    git replaces an ignored file without asking, also when the commit has a folder at its path or a file above it.
    """
    if not (real := {fold(path): path for path in private.inside(hidden)}):
        return
    above = {folder: path for path in real.values() for folder in parents_and_self(fold(path))}
    below = tuple(f"{path}/" for path in real)
    for row in os.fsdecode(git("ls-tree", "-rz", tip)).split("\0")[:-1]:
        fields, _, path = row.partition("\t")
        if ((name := fold(path)) in above or name.startswith(below)) and not fields.startswith("160000"):
            victim = above.get(name) or next(real[part] for part in parents_and_self(name) if part in real)
            raise GitError(
                f"Commit {tip[:12]} holds {private.in_workspace(path)}, so checking it out would overwrite your "
                f"{private.in_workspace(victim)}, which is hidden from the sandbox. "
                f"Have the agent run `git rm --cached {shlex.quote(path)}` and commit again."
            )


@contextmanager
def _git_on_export(private: PrivateGit) -> Iterator[Git]:
    """Give a git that reads the export, and writes new objects to a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="astra-git-") as name:
        objects = Path(name)
        (objects / "info").mkdir()
        (objects / "info/alternates").write_bytes(os.fsencode(private.export.absolute() / "objects"))
        yield Git(private.export / "repository", private.workspace, objects)


def _graft(git: Git, inner: Git, prefix: str, tip: str) -> str:
    """Rewrite commits of the subfolder `prefix` as commits of the whole repository, and return the new tip."""
    git(
        "index-pack",
        "--strict",
        "--stdin",
        stdin=inner("pack-objects", "--revs", "--stdout", stdin=f"{tip}\n".encode()),
    )
    commits = inner("rev-list", "--reverse", "--first-parent", tip, "--not", "--branches").decode().split()
    base = _base_of(git, inner, prefix, tip)
    (git.git_dir / "index").unlink(missing_ok=True)  # It may be a link to the user's own.
    git("read-tree", base or "--empty")
    for commit in commits:
        header, _, message = inner("cat-file", "commit", commit).partition(b"\n\n")
        git("rm", "-rqf", "--cached", "--ignore-unmatch", "--", f":(literal){prefix}")
        git("read-tree", f"--prefix={prefix}/", commit)
        people = [line for line in header.split(b"\n") if line.startswith((b"author ", b"committer "))]
        lines = [b"tree " + git("write-tree").strip(), *([f"parent {base}".encode()] if base else []), *people]
        base = (
            git("hash-object", "-w", "-t", "commit", "--stdin", stdin=b"\n".join([*lines, b"", message]))
            .decode()
            .strip()
        )
    return base


def _base_of(git: Git, inner: Git, prefix: str, tip: str) -> str:
    """Return the user's latest commit in which the subfolder is as the agent found it, or else their HEAD.

    On a later commit, the agent's would take back what the user has committed meanwhile.
    """
    start = ask(inner, "rev-list", "--first-parent", "--max-parents=0", "--format=%T", tip).rpartition("\n")[2]
    recent = ("rev-list", "--first-parent", "--max-count=1000")
    commits = ask(git, *recent, "HEAD", "--").split()
    candidates = [*commits, *ask(git, *recent, "--exclude=astra/*", "--branches").split()]
    trees = git("cat-file", "--batch-check=%(objectname)", stdin=packs.lines(f"{id}:{prefix}" for id in candidates))
    matching = (id for id, tree in zip(candidates, os.fsdecode(trees).split("\n"), strict=False) if tree == start)
    return next(itertools.chain(matching, commits), "")
