"""Reading the agent's commits, and building the landed ones on top of the user's HEAD."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from astra.base.untrusted.git import Git, ask
from astra.storage.sessions.state import SandboxState
from astra.storage.trees.merge import Clash
from astra.workbench.landing.repository import Blob, Edits, Position, differences, stage

_USERS_REFS = ("--exclude=astra/*", "--branches", "--exclude=*/astra/*", "--remotes", "--tags")
_IDENTITY = "--format=%H %at %ae %s"
"""A commit's id, and then what it keeps when it is landed, rebased or cherry-picked."""


@dataclass(frozen=True)
class Commit:
    """A commit to be made."""

    people: bytes
    """The header's lines on the author, the committer and the encoding."""
    message: bytes
    edits: Edits
    merged: Sequence[str] = ()
    """The parents after the first."""

    @property
    def subject(self) -> str:
        return self.message.decode(errors="replace").strip().partition("\n")[0]


def agents_tip(git: Git, state: SandboxState, *, is_subfolder: bool) -> str:
    """Return the agent's newest commit in the user's repository, or "".

    The commits of a subfolder were rewritten on their way out, so only their branch leads to them.
    """
    names = sorted((name for name in state.branches if " " not in name), key=lambda name: (len(name), name))[::-1]
    revisions = [f"refs/heads/{name}" for name in names] if is_subfolder or not names else [state.commits.get("", "")]
    return next(filter(None, (ask(git, "rev-parse", "-q", "--verify", f"{each}^{{commit}}") for each in revisions)), "")


def unlanded(git: Git, tip: str, head: str) -> tuple[list[Commit], Edits]:
    """Return the commits up to `tip` that no branch of the user's has, oldest first, without those copied to `head`.

    Also returns the version that each of their paths had before the first commit that changed it.
    """
    commits, originals = list[Commit](), Edits()
    if not tip:
        return commits, originals
    users = ["--not", *filter(None, [head]), *_USERS_REFS]
    own = ask(git, "rev-list", tip, *users, "--").split()
    copied = {identity for _, identity in _log(git, head, "--not", tip)} if head else set()
    for id, identity in _log(git, "--first-parent", "--reverse", tip, *users):
        header, _, message = git("cat-file", "commit", id).partition(b"\n\n")
        lines = header.split(b"\n")
        parents = [line.split()[1].decode() for line in lines if line.startswith(b"parent ")]
        people = b"\n".join(line for line in lines if line.startswith((b"author ", b"committer ", b"encoding ")))
        if identity not in copied:
            changes = list(differences(git, "diff-tree", "--root", "--no-commit-id", *parents[:1], id))
            originals = {path: old for path, old, _ in changes} | originals
            # A side branch of the agent's own may hold the user's work, so only its net change is landed.
            merged = [parent for parent in parents[1:] if parent not in own]
            commits.append(Commit(people, message, {path: new for path, _, new in changes}, merged))
    return commits, originals


def rebuilt(
    commits: Sequence[Commit], head: dict[str, Blob], version: Callable[[str, Blob | None], Blob | None]
) -> tuple[list[Commit], Edits]:
    """Give each commit the versions that `version` returns. Also returns what the commits add up to.

    A commit with nothing left is dropped. Where `version` raises Clash, the change waits for a later commit.
    """
    kept, total = [], Edits()
    for commit in commits:
        edits = Edits()
        for path, blob in commit.edits.items():
            with suppress(Clash):
                if (landed := version(path, blob)) != total.get(path, head.get(path)):
                    edits[path] = total[path] = landed
        if edits or commit.merged:
            kept.append(replace(commit, edits=edits))
    return kept, total


def users_signature(git: Git) -> bytes:
    """Return the author and committer lines of a commit that the user makes now, or b"" if git has no name for them."""
    roles = ("author", "committer")
    people = [ask(git, "-c", "user.useConfigOnly=true", "var", f"GIT_{role.upper()}_IDENT") for role in roles]
    return os.fsencode("author {}\ncommitter {}".format(*people)) if all(people) else b""


def pack(git: Git, position: Position, tip: str, index: Edits) -> bytes:
    """Pack the new objects of `tip` and of `index`, which may name merged blobs that no commit has."""
    wanted = [tip, *(blob.id for blob in index.values() if blob), *([f"^{position.commit}"] if position.commit else [])]
    question = "".join(f"{line}\n" for line in wanted).encode()
    return git("pack-objects", "-q", "--revs", "--local", "--stdout", stdin=question, timeout=600)


def write(git: Git, position: Position, commits: Sequence[Commit]) -> str:
    """Write the commits on top of the user's HEAD, and return the last. One that needed no change keeps its id."""
    tip = position.commit
    (git.git_dir / "index").unlink(missing_ok=True)
    git("read-tree", position.tree)
    for commit in commits:
        stage(git, commit.edits, position.tree)
        parents = [f"parent {parent}".encode() for parent in dict.fromkeys([tip, *commit.merged]) if parent]
        tree = git("write-tree", "--missing-ok").strip()  # A partial clone lacks some of its blobs.
        text = b"\n".join([b"tree " + tree, *parents, commit.people, b"", commit.message])
        tip = git("hash-object", "-w", "-t", "commit", "--stdin", stdin=text).decode().strip()
    return tip


def _log(git: Git, *revisions: str) -> Iterator[tuple[str, str]]:
    for row in os.fsdecode(git("log", "-z", _IDENTITY, *revisions, "--")).split("\0")[:-1]:
        id, _, identity = row.partition(" ")
        yield id, identity
