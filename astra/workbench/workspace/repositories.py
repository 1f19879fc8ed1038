"""Keeping the sandbox's private git directories up to date with the user's, and bringing the agent's commits out."""

import tarfile
import tempfile
from collections.abc import Callable, Iterator, Set
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from astra.base.files import write_atomically
from astra.base.mounts import EXTRA_MOUNTS
from astra.base.threads import Scope
from astra.base.untrusted.git import GitError
from astra.base.untrusted.user_config import settings_of
from astra.errors import AstraError
from astra.events import Emit, Notice
from astra.sandbox.exec.shell import ShellCallError
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.storage.sessions.session import Session
from astra.storage.trees.store import Store
from astra.workbench.git.branch import bring_back
from astra.workbench.git.lfs import Fetch, Pointer
from astra.workbench.git.private_git import Followed, PrivateGit, write_identity
from astra.workbench.workspace.folder import UserFolder

EXPORTS = f"{EXTRA_MOUNTS}/git"
HELD_COMMITS = "commits"
"""In a session's folder, this has what `git-pack.sh` last printed for each repository whose commits are held."""


class Repositories:
    """All the git repositories of one workspace.

    `state` is the session's folder, and `cache` is a folder that the workspace's sessions share.
    """

    def __init__(self, session: Session, state: Path, cache: Path, emit: Emit) -> None:
        self.found: list[PrivateGit] = []
        self._session, self._state, self._cache, self._emit = session, state, cache, emit
        self._use_gitfiles = self._is_carried = False
        self._exported: dict[str, object] = {}
        """For each repository's folder, its stamp and the ignored paths at the time of its last export."""
        self._scope = Scope()
        self._exporting: Future[None] | None = None
        self._has_crashed = session.state.sandbox.container == "open"
        self._warned: set[str] = set()

    def prepare(self, user_folder: UserFolder, ignored: Set[str], *, use_gitfiles: bool) -> None:
        """Start exporting the repositories in the background, which can take seconds for a large one."""
        self.wait()
        self.found, self._exported, self._use_gitfiles = [], {}, use_gitfiles
        (self._state / "git").mkdir(parents=True, exist_ok=True)
        (self._state / "git").chmod(0o755)
        self._find(user_folder)
        self._exporting = self._scope.start(self._write_first_exports, ignored)

    def wait(self) -> None:
        """Wait for the exports that `prepare` has started."""
        if exporting := self._exporting:
            self._exporting = None
            exporting.result()

    def prepare_mount(self, *, carried: bool) -> Mount:
        """Return the mount that gives the container the exports. If `carried`, they are copied in as a tar."""
        self._is_carried = carried
        if not carried:
            return Mount(EXPORTS, self._state / "git", read_only=True)
        self.wait()
        return Mount(EXPORTS, carried=partial(_tar_of, self._state / "git"))

    def follow(
        self, sandbox: Sandbox, user_folder: UserFolder, ignored: Set[str], follows: bool, *, restarted: bool
    ) -> list[str]:
        """Pass on what the user has done to their repositories, and return what to tell the model.

        Without `follows`, the sandbox's git directories are only set up, and keep their own HEAD and index.
        """
        self.wait()
        self._find(user_folder)
        known = (private for private in self._due(ignored) if private.folder in self._exported)
        before = {private.folder: private.followed() for private in known}
        if self._has_crashed or before:  # Moving the sandbox's HEAD could lose commits that are only there.
            self._has_crashed = False
            self.bring_back(sandbox, user_folder.hidden)
        written = self._write_exports(ignored) if follows or restarted else []
        if written and self._is_carried:
            sandbox.running.container.unpack(_tar_of(self._state / "git"), EXPORTS)
        for private in self.found if restarted else written:
            try:
                self.ask(
                    sandbox, "git-sync", private.git_dir, _exported_git_dir(private), "follow" if follows else "stay"
                )
            except ShellCallError as error:
                self._warn(f"git may not work in the sandbox. {error}")
        return [
            news for private in written if private.folder in before for news in _news(private, before[private.folder])
        ]

    def bring_back(self, sandbox: Sandbox, hidden: Set[str]) -> None:
        """Put the agent's new commits on a branch in each of the user's repositories.

        Commits that cannot be brought back stay in the session, and the end of the next turn tries again.
        """
        state = self._session.state
        for private in self.found:
            if not private.checkout or state.scratch:
                continue
            with self._warning_of_failure():
                known = state.sandbox.commits.get(private.folder, "")
                answer = self.ask(sandbox, "git-pack", private.git_dir, _exported_git_dir(private), known)
                if not (tip := _tip_of(answer)):
                    continue
                if state.holds_commits:
                    write_atomically(self._held(private), answer)
                else:
                    self._put_on_branch(private, answer, hidden, partial(_fetch_lfs_object, sandbox, private))
                state.sandbox.commits[private.folder] = tip

    def release_held(self, user_folder: UserFolder, store: Store, files: str) -> None:
        """Put the commits that were held on a branch. This needs no sandbox, but only the tree of its `files`."""
        if not (self._state / HELD_COMMITS).is_dir():
            return
        self.wait()
        self._find(user_folder)
        for private in self.found:
            if private.checkout and (file := self._held(private)).exists():
                with self._warning_of_failure():
                    if _tip_of(answer := file.read_bytes()) == self._session.state.sandbox.commits.get(private.folder):
                        fetch = partial(_read_lfs_object, store, files, private)
                        self._put_on_branch(private, answer, user_folder.hidden, fetch)
                    file.unlink()

    def ask(self, sandbox: Sandbox, script: str, *arguments: str) -> bytes:
        """Run one of the `git-*.sh` scripts in the sandbox, and return its output."""
        return sandbox.running.runner.shell.run(script, *arguments)

    def close(self) -> None:
        self._scope.join()

    def _held(self, private: PrivateGit) -> Path:
        return self._state / HELD_COMMITS / private.export.name

    def _put_on_branch(self, private: PrivateGit, answer: bytes, hidden: Set[str], fetch: Fetch) -> None:
        assert private.checkout
        state, pack = self._session.state.sandbox, answer.partition(b"\n")[2]
        branch = bring_back(private, private.checkout, self._session.id, _tip_of(answer), pack, hidden, fetch)
        state.branches = sorted({*state.branches, f"{branch} in {private.folder}" if private.folder else branch})

    @contextmanager
    def _warning_of_failure(self) -> Iterator[None]:
        try:
            yield
        except AstraError as error:
            self._warn(f"The agent's commits stay in the session for now. {error}")

    def _find(self, user_folder: UserFolder) -> None:
        checkouts = {prefix[:-1]: checkout for prefix, checkout in sorted(user_folder.index.checkouts.items())}
        if checkouts != {private.folder: private.checkout for private in self.found}:
            has_file = {
                folder: self._use_gitfiles and (user_folder.root / folder / ".git").is_file() for folder in checkouts
            }
            self.found = [
                PrivateGit(folder, checkout, user_folder.root, self._state, self._cache, has_file[folder])
                for folder, checkout in checkouts.items()
            ]
            self._exported = {folder: seen for folder, seen in self._exported.items() if folder in checkouts}

    def _due(self, ignored: Set[str]) -> list[PrivateGit]:
        """Return the repositories whose export is missing or out of date."""
        return [private for private in self.found if self._exported.get(private.folder) != (private.stamp(), ignored)]

    def _write_first_exports(self, ignored: Set[str]) -> None:
        if not any(private.checkout and not private.folder for private in self._write_exports(ignored)):
            with suppress(GitError):
                write_identity(self._state, settings_of(None))

    def _write_exports(self, ignored: Set[str]) -> list[PrivateGit]:
        """Export the repositories that are due, and return them."""
        for private in (due := self._due(ignored)):
            self._exported[private.folder] = private.stamp(), ignored
            try:
                for missing in private.write_export(sorted(ignored)):
                    self._warn(missing)
            except GitError as error:
                self._warn(str(error))
        return due

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._emit(Notice(text, "warning"))


def _exported_git_dir(private: PrivateGit) -> str:
    return f"{private.export_mount}/repository"


def _tip_of(answer: bytes) -> str:
    return answer[:100].partition(b"\n")[0].decode(errors="replace")


def _read_lfs_object(
    store: Store, files: str, private: PrivateGit, pointer: Pointer, sink: Callable[[bytes], None]
) -> None:
    """An object that is missing gives nothing, which then fails the check of its hash."""
    entry = store.find(files, f"{private.dot_git}/lfs/{pointer.path}")
    for chunk in store.chunks(entry.id) if entry and entry.is_file and entry.id else ():
        sink(chunk)


def _fetch_lfs_object(sandbox: Sandbox, private: PrivateGit, pointer: Pointer, sink: Callable[[bytes], None]) -> None:
    words = ("head", "-c", str(pointer.size), f"{private.git_dir}/lfs/{pointer.path}")
    sandbox.running.runner.shell.stream(*words, sink=sink, timeout=600)


def _news(private: PrivateGit, old: Followed) -> Iterator[str]:
    new, place = private.followed(), f" in {private.folder}" if private.folder else ""
    head = f"{new.head[0][:12]} {new.head[1]}".strip()
    if new.head != old.head:
        yield f"The user has committed, pulled or switched branch{place}. HEAD is now {head}."
    if new.operation != old.operation:
        yield f"The user has {f'begun a {new.operation}' if new.operation else f'ended their {old.operation}'}{place}."
    elif new.progress != old.progress:
        yield f"The user has gone on with their {new.operation}{place}."
    if new.sparse != old.sparse:
        yield f"The user has changed their sparse checkout{place}."
    if new != old and new.head == old.head:
        yield f"HEAD and the index are the user's again, at {head}. What you had committed since is still in the files."


def _tar_of(folder: Path) -> Iterator[bytes]:
    def readable_by_all(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
        return member if member.isdir() or member.isreg() or member.islnk() else None

    with tempfile.TemporaryFile() as spool:
        with tarfile.open(fileobj=spool, mode="w") as tar:
            tar.add(folder, ".", filter=readable_by_all)
        spool.seek(0)
        yield from iter(partial(spool.read, 1 << 20), b"")
