"""A session's git without a container: the export and the scripts that use it, all on the host."""

import os
import shutil
import subprocess

import pytest

from astra.base.untrusted.checkout import find_checkout
from astra.sandbox.exec.scripts import script
from astra.workbench.git.branch import bring_back
from astra.workbench.git.private_git import PrivateGit
from tests.driver import git


class HostPrivateGit(PrivateGit):
    @property
    def export_mount(self):
        return str(self.export)


class Session:
    """A copy of the workspace with a private git directory."""

    def __init__(self, workspace, state, hidden=()):
        self.private = HostPrivateGit("", find_checkout(workspace), workspace, state, state.parent / "cache")
        self.copy, self.hidden = state / "copy", hidden
        self.repository = self.private.export / "repository"
        self.env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": "true"}
        shutil.copytree(workspace, self.copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))

    def __call__(self, commands):
        """Run commands in the copy, with none of the user's settings but those of the export."""
        return shell(self.copy, commands, self.env)

    def copy_files(self):
        """Make the copy's files those of the user's folder again."""
        self("find . -mindepth 1 -maxdepth 1 ! -name .git -exec rm -r {} +")
        shutil.copytree(self.private.workspace, self.copy, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        return self

    def run(self, name, *arguments):
        command = ["sh", "-c", script(name), name, self.copy / ".git", *arguments]
        done = subprocess.run(command, capture_output=True, check=True, cwd="/", env=self.env)
        assert not done.stderr
        return done.stdout

    def sync(self, mode="follow"):
        self.missing = self.private.write_export(self.hidden)
        return self.fill(mode)

    def fill(self, mode="follow"):
        self.run("git-sync", self.repository, mode)
        return self

    def bring_back(self):
        tip, _, pack = self.run("git-pack", self.repository).partition(b"\n")
        return tip and bring_back(self.private, self.private.checkout, "s", tip.decode(), pack, self.hidden, self.fetch)

    def fetch(self, pointer, sink):
        sink((self.copy / ".git/lfs" / pointer.path).read_bytes())

    def objects(self):
        return set(git(self.copy, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())

    def packs(self):
        return {path.stat().st_ino for path in self.private.export.glob("objects/pack/*.pack")}


def shell(folder, commands, env=None):
    """Run commands, which must all succeed, and return their output and their messages."""
    done = subprocess.run(
        ["sh", "-ec", f"exec 2>&1\n{commands}"], cwd=folder, env=env, stdout=subprocess.PIPE, text=True
    )
    assert not done.returncode, done.stdout
    return done.stdout


def commit(folder, files, *flags):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", " ".join(files)[:50], *flags)
    return tip(folder)


def tip(folder, name="HEAD"):
    return git(folder, "rev-parse", name).strip()


def reached(folder):
    roots = ("HEAD", "--branches", "--tags", "--remotes", "--indexed-objects")
    return set(git(folder, "rev-list", "--objects", "--no-object-names", "--missing=allow-any", *roots).split())


def make_repository(folder, *options):
    folder.mkdir()
    try:
        git(folder, "init", "-qb", "main", *options)
    except subprocess.CalledProcessError:
        pytest.skip(f"This git does not know {options}")
    commit(folder, {"a.txt": "one\n", "sub/b.txt": "b\n"})
    commit(folder, {"a.txt": "two\n"})
    return folder
