"""Workspaces that are not simply the top of one repository."""

import shutil

import pytest

from tests.bundles import forge
from tests.bundles.commands import exported, replayed, verdicts
from tests.driver import git


@pytest.fixture
def round_trip(astra, bundle, image):
    """Records a script, and replays it once the repositories are gone. Gives the output and what export said."""

    def round_trip(folder, script):
        recorded = astra("record", "-C", folder, "--image", image, "--", f"set -e; {script}")
        assert recorded.code == 0, recorded.out
        told = exported(astra, bundle).err
        everything = b"".join(forge.members_of(bundle).values())
        assert b"SECRET" not in everything
        assert bytes(astra.workspace) not in everything
        shutil.rmtree(astra.workspace)
        astra.workspace.mkdir()
        report = replayed(astra, bundle)
        assert verdicts(report) == [(1, "action", "same")], report
        return recorded.out, told

    return round_trip


def clone_at(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    for words in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Inner"]):
        git(folder, *words)


@pytest.mark.slow
def test_a_worktree_replays_on_its_own_branch(astra, round_trip):
    astra.commit({"a.txt": "a\n"})
    git(astra.workspace, "worktree", "add", "-qb", "feature", "linked")
    astra.write({"a.txt": "SECRET-of-main\n", "linked/a.txt": "edited\n", "linked/b.txt": "staged\n"})
    git(astra.workspace, "commit", "-qam", "SECRET-commit")
    git(astra.workspace / "linked", "add", "b.txt")
    shown, _ = round_trip("linked", "git status -sb; git log -1; git diff; git commit -qam Fix; git show")
    assert "## feature\n M a.txt\nA  b.txt\n" in shown


def test_a_submodule_replays_and_an_ignored_clone_stays_behind(astra, round_trip, tmp_path):
    clone_at(tmp_path / "lib", {"lib.txt": "lib\n", ".gitignore": "*.o\n"})
    astra.commit({".gitignore": "vendor/\n"})
    git(astra.workspace, "-c", "protocol.file.allow=always", "submodule", "add", "-f", tmp_path / "lib", "vendor/lib")
    git(astra.workspace, "commit", "-qm", "Add lib")
    clone_at(astra.workspace / "vendor/notes", {"notes.txt": "SECRET-clone\n"})
    astra.write({"vendor/lib/lib.txt": "edited\n", "vendor/lib/lib.o": "SECRET-object"})
    inner = "git -C vendor/lib log -1; git -C vendor/lib commit -qam Fix"
    shown, told = round_trip(".", f"git status -s; {inner}; git diff --submodule=diff; git commit -qam Move")
    assert " m vendor/lib\n" in shown
    assert "-lib\n+edited\n" in shown
    assert "vendor/notes" in told
