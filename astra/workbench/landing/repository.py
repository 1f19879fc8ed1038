"""Reading where the user's repository stands, and choosing a branch name that is free in it."""

import itertools
import os
import re
import shlex
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import Git, GitError, ask
from astra.workbench.git.operation import Operation, read_operation
from astra.workbench.guard.folding import fold

SUBMODULE = "160000"
_NAME_LENGTH = 40


class Blob(NamedTuple):
    """A file, link or submodule as a git tree or index has it."""

    mode: str
    id: str


Edits = dict[str, Blob | None]
"""New versions by path from the top of the repository. None is a removal."""


@dataclass(frozen=True)
class Position:
    """The user's HEAD, and what they have staged on top of it."""

    commit: str
    """This is empty if HEAD is unborn."""
    branch: str
    """This is empty if HEAD is detached."""
    tree: str
    staged: Edits

    def __str__(self) -> str:
        return self.branch or f"the detached HEAD at {self.commit[:12]}"


def read_position(git: Git, checkout: Checkout, agents_tip: str = "") -> Position:
    """Raises GitError if the repository is in the middle of something that a new commit would disturb."""
    if (operation := read_operation(git, checkout)).kind.way_out:
        remedy = _remedy(git, operation, agents_tip)
        raise GitError(f"A {operation.kind.name} is in progress. {remedy}, and then land again.")
    if unmerged := os.fsdecode(git("ls-files", "--unmerged", "-z")).split("\0")[0]:
        path = unmerged.partition("\t")[2]
        raise GitError(f"{path} has an unresolved conflict. Resolve it, `git add` it, and then land again.")
    commit = ask(git, "rev-parse", "-q", "--verify", "HEAD^{commit}")
    branch = ask(git, "symbolic-ref", "-q", "HEAD").removeprefix("refs/heads/")
    if not commit and (not branch or ask(git, "rev-parse", "-q", "--verify", "HEAD")):
        raise GitError("HEAD is damaged. `git fsck` says more.")
    tree = ask(git, "rev-parse", f"{commit}^{{tree}}") if commit else ask(git, "hash-object", "-t", "tree", "--stdin")
    staged = differences(git, "diff-index", "--cached", "--ita-invisible-in-index", tree)
    return Position(commit, branch, tree, {path: new for path, _, new in staged})


def _remedy(git: Git, operation: Operation, agents_tip: str) -> str:
    """Say how to end the user's operation. If the agent has finished a merge, aborting it would undo that work."""
    if agents_tip and operation.kind.name == "merge":
        missing = ask(git, "rev-list", "--count", "HEAD", *operation.commits, f"^{agents_tip}", "--")
        if missing == "0":
            return f"The agent has finished it. Run `git reset {agents_tip[:12]}`, which takes its commits"
    return f"Finish it or run `{operation.kind.way_out}`"


def differences(git: Git, command: str, *words: str) -> Iterator[tuple[str, Blob | None, Blob | None]]:
    """Run `diff-tree` or `diff-index`, and yield each path with its old and its new version."""
    fields = os.fsdecode(git(command, "-r", "-z", "--no-renames", "--ignore-submodules", *words, "--")).split("\0")
    for row, path in zip(fields[0::2], fields[1::2], strict=False):
        old_mode, new_mode, old, new, _ = row[1:].split()
        yield path, Blob(old_mode, old) if int(old_mode) else None, Blob(new_mode, new) if int(new_mode) else None


def files_of(git: Git, tree: str) -> dict[str, Blob]:
    rows = (row.partition("\t") for row in os.fsdecode(git("ls-tree", "-rz", tree)).split("\0")[:-1])
    return {path: Blob(*fields.split()[::2]) for fields, _, path in rows}


def stage(git: Git, edits: Edits, like: str) -> None:
    """Make `edits` in the index. `like` is any object id of this repository, which gives the length of an id."""
    ordered = sorted(edits.items(), key=lambda edit: bool(edit[1]))  # A removal may make room for a folder.
    rows = (f"{' '.join(blob or ('0', '0' * len(like)))}\t{path}\0" for path, blob in ordered)
    git("update-index", "--no-split-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)))


def branches(git: Git) -> dict[str, str]:
    """Return the commit of each of the user's branches, by name."""
    rows = os.fsdecode(git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")).split("\n")
    return {name: commit for name, _, commit in (row.rpartition(" ") for row in rows if row)}


def name_from(title: str, taken: set[str]) -> str:
    """Make a free branch name out of the first words of a title."""
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", title).lower())
    words = re.findall(r"[^\W_]+", text) or ["agent", "work"]
    phrases = itertools.accumulate(words, lambda phrase, word: f"{phrase}-{word}")
    *_, stem = words[0][:_NAME_LENGTH], *itertools.takewhile(lambda phrase: len(phrase) <= _NAME_LENGTH, phrases)
    numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in numbered if not _rival(name, taken | {"HEAD"}))


def check_name(git: Git, name: str, taken: set[str]) -> None:
    """Raise GitError unless a branch of this name can be made."""
    # On a command line, a leading `-` would be an option, and a leading `+` would force the push.
    is_misleading = name.startswith(("-", "+", "refs/")) or name.upper() in ("HEAD", "@") or not name.isprintable()
    if is_misleading or ask(git, "check-ref-format", "--normalize", f"refs/heads/{name}") != f"refs/heads/{name}":
        raise GitError(f"{shlex.quote(name)} is not a valid branch name. Try {name_from(name, taken)}.")
    if rival := _rival(name, taken):
        cause = "exists already" if rival == name else f"leaves no room for {name}"
        raise GitError(f"The branch {rival} {cause}. Choose another name, such as {name_from(name, taken)}.")


def _rival(name: str, taken: set[str]) -> str:
    """Return a branch that rules out `name`. Branches may be files, so `a` rules out `a/b`, and on macOS also `A`."""
    own, others = fold(f"{name}/"), ((fold(f"{other}/"), other) for other in sorted(taken))
    return next((other for folded, other in others if folded.startswith(own) or own.startswith(folded)), "")
