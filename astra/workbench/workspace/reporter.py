"""Telling the user and the model what was synced and what was not, without repeating anything."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress

from astra.base.text import listed
from astra.events import Emit, Notice
from astra.storage.trees.changes import Change, between
from astra.storage.trees.reader import BEING_WRITTEN
from astra.storage.trees.writer import JUST_CHANGED
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace import notices
from astra.workbench.workspace.folder import UserFolder
from astra.workbench.workspace.sync import Sync, SyncOutcome

_RETRY_SECONDS = 1


class Reporter:
    """Sends notices to the user through `emit`, and queues messages for the model in `news`."""

    def __init__(self, timeline: Timeline, user_folder: UserFolder, emit: Emit, news: deque[str]) -> None:
        self.changed_by_user: set[str] = set()
        self._timeline, self._user_folder, self._emit, self._news = timeline, user_folder, emit, news
        self._told: set[tuple[str, str]] = set()
        self._unwritten: dict[str, str] = {}
        self._unread: dict[str, str] = {}
        self._retry_at: float | None = None
        self._edited: list[str] = []
        """The paths in the latest message to the model about the user's edits."""

    def tell(self, news: str) -> None:
        """Tell both the user and the model."""
        self._news.append(news)
        self._emit(Notice(news, "warning"))

    def at_start(self, read_only: Set[str]) -> list[str]:
        """Tell the user what the sandbox lacks, and return the notes on that for the model."""
        if hidden := self._first_reports("hidden", self._user_folder.hidden):
            self._emit(Notice(notices.hidden(hidden)))
        self._report_unread("Not in the sandbox", self._user_folder.unread, skip=read_only)
        omitted = sorted(self._user_folder.budget.omitted | read_only)
        self._first_reports("omitted", omitted)
        notes = [notices.too_much(omitted, sorted(read_only))] if omitted else []
        for note in self._first_reports("note", notes):
            self._emit(Notice(note, "warning"))
        return notes

    def kept_in(self, changes: Iterable[Change], is_private: Callable[[str], bool]) -> None:
        """Report changes of the agent's that will not reach the user's folder, except those in private folders."""
        hidden, session = set(self._timeline.sides.hidden), self._timeline.session.id
        written = [c.path for c in changes if c.after and c.after.size and not is_private(c.path)]
        if secrets := self._first_reports("written", (path for path in written if path in hidden)):
            self._news.append(f"What you write to {listed(secrets)} stays in the sandbox: the user has their own.")
            self._emit(Notice(notices.written_to_stand_ins(secrets), "warning"))
        if others := self._first_reports("written", (path for path in written if path not in hidden)):
            self.tell(notices.kept_in(others, session))

    def plan_changes_discarded(self, paths: list[str]) -> None:
        self._news.append(f"In plan mode, your changes were thrown away: {listed(paths)}.")

    def copy_scanned(self, unread: Mapping[str, str]) -> None:
        """Report the files in the copy that could not be read."""
        self._unread = {path: reason for path, reason in unread.items() if reason != BEING_WRITTEN}
        self._report_unread("Left in the sandbox, and in no checkpoint", self._unread)

    def synced(self, outcome: SyncOutcome, *, is_running: bool, has_tried: bool) -> None:
        """Report on one sync. `has_tried` says whether that sync was allowed to write to the user's folder."""
        self._retry_at = time.monotonic() + _RETRY_SECONDS if outcome.unwritten or outcome.delayed else None
        if has_tried:
            self._unwritten = outcome.unwritten
        if outcome.clashes:
            self._news.append(notices.clash_for_model(outcome.clashes))
        if clashes := self._first_reports("clash", outcome.clashes):
            self._emit(Notice(notices.clash_for_user(clashes, self._timeline.session.id), "warning"))
        for place, paths in (("the user's folder", outcome.unwritten), ("the sandbox", outcome.delayed)):
            if lasting := self._first_reports(
                place, (path for path, reason in paths.items() if reason != JUST_CHANGED)
            ):
                self.tell(f"Not written to {place} yet: {notices.with_reasons({p: paths[p] for p in lasting})}.")
        if is_running:
            self._report_users_changes(outcome, set(outcome.clashes))

    def is_due_to_retry(self) -> bool:
        """Whether the last sync left files unwritten, and it is time to try again."""
        return self._retry_at is not None and time.monotonic() > self._retry_at

    def at_end_of_turn(self, sync: Sync | None) -> str:
        """Report the held files, and return any problem that needs a person.

        `sync` is None if the agent's changes stay in the copy until `astra apply`.
        """
        sides, session = self._timeline.sides, self._timeline.session.id
        is_kept = not self._timeline.session.state.scratch
        pending = between(self._timeline.trees, sides.base, sides.work) if sync and is_kept else []
        held = sync.auto_run_paths(sides.work, pending) if sync and pending else set()
        files = {f"{change.path}\0{change.after}": change.path for change in pending if not change.is_folder}
        if new := self._first_reports("held", (version for version, path in files.items() if path in held)):
            self._emit(Notice(notices.held([files[version] for version in new], session), "warning"))
        reasons = [notices.clash_for_user(sides.unresolved, session)] if sides.unresolved else []
        if self._unwritten:
            remedy = f" `astra apply {session}` tries again." if is_kept else ""
            reasons.append(f"Not written to your folder: {notices.with_reasons(self._unwritten)}.{remedy}")
        if self._unread:
            remedy = f" `astra shell {session}` opens the sandbox." if is_kept else ""
            reasons.append(f"Left in the sandbox: {notices.with_reasons(self._unread)}.{remedy}")
        return " ".join(reasons)

    def _report_users_changes(self, outcome: SyncOutcome, clashes: Set[str]) -> None:
        paths = [change.path for change in outcome.came_in if not change.is_folder]
        self.changed_by_user.update(paths)
        known = (
            path for path in paths if self._user_folder.index.has_file(path) or path in self._timeline.agents_paths
        )
        if edited := [path for path in known if path not in clashes]:
            with suppress(ValueError):  # An earlier message that is still queued is merged into this one.
                self._news.remove(notices.users_edits(self._edited))
                edited += self._edited
            self._edited = sorted(set(edited))
            self._news.append(notices.users_edits(self._edited))
        if hidden := self._first_reports("hidden", self._user_folder.hidden):
            self._emit(Notice(notices.hidden(hidden)))
        if omitted := self._first_reports("omitted", self._user_folder.budget.omitted):
            self.tell(notices.too_much(omitted, []))
        self._report_unread("Not in the sandbox", self._user_folder.unread)

    def _report_unread(self, title: str, unread: Mapping[str, str], skip: Set[str] = frozenset()) -> None:
        new = self._first_reports(title, (path for path, reason in unread.items() if reason != BEING_WRITTEN))
        if reasons := {path: unread[path] for path in new if path not in skip}:
            self.tell(f"{title}: {notices.with_reasons(reasons)}.")

    def _first_reports(self, topic: str, items: Iterable[str]) -> list[str]:
        """Return those of `items` that have not been reported under `topic` yet, and mark them as reported."""
        new = sorted(item for item in items if (topic, item) not in self._told)
        self._told.update((topic, item) for item in new)
        return new
