"""Keeping the profile up to date in the background, with the most useful work first.

The order is: list the files, follow changes, read what a task asks for, scan all words, then parse. Scanning is many
times quicker than parsing and is all that ranking needs, so even a first run ranks by content.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.threads import WarningScope
from astra.events import Emit, Notice
from astra.project import roles
from astra.project.map.facts import GitState, ProjectFacts
from astra.project.map.profile import EXCLUDED, LISTED, PARSED, SCANNED, FileProfile, Profile
from astra.project.map.worker import WorkerError, WorkerProcess

MAX_READ_FILES, MAX_READ_BYTES = 50_000, 128 << 20
_READ_ORDER = {"source": 0, "manifest": 1, "build": 1, "ci": 1, "test": 2, "docs": 3, "config": 4}
_BATCH_FILES, _BATCH_BYTES = 200, 128 << 10
_PARSE_BATCH_BYTES = 32 << 10
"""Parsing is slow, and an urgent file has to wait for the batch that is under way."""
_MAX_NEW_PATHS = 200
_MAX_CRASHES = 8


class Indexer:
    """Updates a workspace's profile on a background thread, until it is closed."""

    def __init__(self, workspace: Path, cache_folder: Path, hidden: tuple[str, ...], emit: Emit = discard) -> None:
        self.profile = Profile(workspace, cache_folder)
        self.warm = self.profile.file.is_file()
        """Whether an earlier run left a profile to start from."""
        self.git: GitState | None = None
        self.loaded = self.listed = self.asked_git = False
        self.revision = 0
        """A counter that goes up whenever a ranking might change."""
        self._changed: set[str] = set()
        self._urgent: deque[str] = deque()
        self._unscanned: deque[str] = deque()
        self._unparsed: deque[str] = deque()
        self._current_job: Callable[[], None] | None = self._start
        self._crashes = 0
        self._rests_until = 0.0
        self._stopped = False
        self._progress = threading.Condition()
        # `git status` can be slow, and must not hold up the listing.
        self._worker, self._git_worker = WorkerProcess(workspace, hidden), WorkerProcess(workspace, hidden)
        self._scope = WarningScope("Indexing the repository", lambda text: emit(Notice(text, "warning")))
        self._scope.start(self._run)
        self._scope.start(self._ask_git)

    def wait(self, done: Callable[[], object], deadline: float) -> None:
        """Wait until `done()` is true, the indexer stops, or `time.monotonic()` reaches `deadline`."""
        with self._progress:
            self._progress.wait_for(lambda: self._stopped or done(), deadline - time.monotonic())

    def is_current(self) -> bool:
        """Whether the inventory is up to date and all urgent files are read."""
        busy = self._current_job in (self._start, self._follow_changes, self._read_urgent)
        return not (busy or self._changed or self._urgent)

    def is_scanned(self) -> bool:
        """Whether the words of all files are known, which is all that ranking needs."""
        return self.is_current() and not self._unscanned and self._current_job != self._scan_next

    def is_idle(self) -> bool:
        return not (self._current_job or self._next_job())

    def note_changes(self, paths: Iterable[str]) -> None:
        with self._progress:
            self._changed.update(paths)
            self._progress.notify_all()

    def hurry(self, paths: Iterable[str], stage: int) -> None:
        """Read these files before the others, unless they have already reached `stage`."""
        with self._progress:
            self._urgent.extend(path for path in paths if self._needs_reading(path, stage))
            self._progress.notify_all()

    def rest(self, seconds: float) -> None:
        """Put off the parsing that nobody has asked for by this long. 0 ends a rest."""
        with self._progress:
            self._rests_until = time.monotonic() + seconds
            self._progress.notify_all()

    def close(self) -> None:
        self._stop()
        self._scope.close()

    def _stop(self) -> None:
        with self._progress:
            self._stopped = True
            self._progress.notify_all()
        self._worker.close()
        self._git_worker.close()

    def _ask_git(self) -> None:
        try:
            (state,) = self._git_worker.ask("git")
            self.git = state and GitState(*state)
        except WorkerError:
            if not self._stopped:
                raise
        finally:
            with self._progress:
                self.asked_git = True
                self._progress.notify_all()
            self._git_worker.close()

    def _run(self) -> None:
        try:
            while self._current_job and not self._stopped:
                self._current_job()
                if not (self._stopped or self._next_job()):
                    self.profile.tidy()
                with self._progress:
                    self._current_job = None
                    self._progress.notify_all()
                    self._progress.wait_for(lambda: self._stopped or self._next_job())
                    self._current_job = self._next_job()
        except WorkerError:
            if not self._stopped:
                raise  # The scope turns this into a warning, and the run goes on with what is known.
        finally:
            self._stop()

    def _next_job(self) -> Callable[[], None] | None:
        jobs = (
            (self._changed, self._follow_changes),
            (self._urgent, self._read_urgent),
            (self._unscanned, self._scan_next),
            (self._unparsed, self._parse_next),
        )
        return next((job for waiting, job in jobs if waiting), None)

    def _start(self) -> None:
        self.profile.load()
        with self._progress:
            self.loaded = True
            self._progress.notify_all()
        self._list_all_files()
        if len(self._unparsed) > _BATCH_FILES:  # The briefing cannot wait for so many, and the sandbox is starting.
            self.rest(1)

    def _list_all_files(self, rewritten: Iterable[str] = ()) -> None:
        ((summary, stamps),) = self._worker.ask("survey")
        entries = self.profile.entries
        stale = {path for path, stamp in stamps.items() if path not in entries or entries[path][:2] != stamp[:2]}
        stale.update(stamps.keys() & rewritten)
        self._apply_stamps(
            {path: stamps[path] for path in stale}, entries.keys() - stamps.keys(), ProjectFacts(*summary)
        )
        self._queue_unread_files()
        self.listed = True

    def _follow_changes(self) -> None:
        with self._progress:
            changed, self._changed = self._changed, set()
        known = [path for path in changed if path in self.profile.entries]
        new = [path for path in changed.difference(known) if not roles.is_skipped_folder(path.rpartition("/")[0])]
        if len(new) > _MAX_NEW_PATHS or any(path.endswith(".gitignore") for path in (*known, *new)):
            self._list_all_files(known)
        elif known or new:
            (stamps,) = self._worker.ask("restamp", [(known, new)])
            self._apply_stamps(stamps, set(known) - stamps.keys())
            readable = [path for path in stamps if _read_limit(path, self.profile.entries[path])]
            self._unscanned.extendleft(readable)
            self._unparsed.extendleft(readable)

    def _apply_stamps(
        self, stamps: Mapping[str, tuple[int, int, str]], removed: set[str], facts: ProjectFacts | None = None
    ) -> None:
        """Mark these files as unread, but keep their old words and symbols until they are read again.

        After a fresh clone every modification time differs and little else does, so the old data still ranks well.
        """
        old, blank = self.profile.entries, FileProfile(0, 0, "")
        fresh = {path: FileProfile(*stamp, LISTED, *old.get(path, blank)[4:]) for path, stamp in stamps.items()}
        self.profile.update(fresh, removed, facts)
        self.revision += bool(fresh or removed)

    def _queue_unread_files(self) -> None:
        """Queue the files that are not fully read, source first, up to the limits for the whole workspace."""
        entries = self.profile.entries
        by_order: dict[int, list[str]] = {order: [] for order in sorted(_READ_ORDER.values())}
        for path, entry in entries.items():
            if entry.stage < PARSED and entry.role in _READ_ORDER:
                by_order[_READ_ORDER[entry.role]].append(path)
        unread = [path for paths in by_order.values() for path in sorted(paths)]
        read = [entry.size for entry in entries.values() if entry.stage == PARSED and entry.words] if unread else []
        files, bytes_left = MAX_READ_FILES - len(read), MAX_READ_BYTES - sum(read)
        self._unparsed = deque(self._take_batch(deque(unread), PARSED, files, bytes_left))
        self._unscanned = deque(path for path in self._unparsed if entries[path].stage == LISTED)

    def _needs_reading(self, path: str, stage: int) -> bool:
        entry = self.profile.entries.get(path)
        return entry is not None and entry.stage < stage and _read_limit(path, entry) > 0

    def _take_batch(
        self, waiting: deque[str], stage: int, files: int = _BATCH_FILES, bytes_left: int = _BATCH_BYTES
    ) -> list[str]:
        batch: list[str] = []
        while waiting and len(batch) < files and bytes_left > 0:
            if self._needs_reading(path := waiting.popleft(), stage):
                batch.append(path)
                bytes_left -= min(self.profile.entries[path].size, _read_limit(path, self.profile.entries[path]))
        return batch

    def _read_urgent(self) -> None:
        batch = self._take_batch(self._urgent, PARSED)
        self._scan(batch)
        self._parse(batch)

    def _scan_next(self) -> None:
        self._scan(self._take_batch(self._unscanned, SCANNED))

    def _parse_next(self) -> None:
        with self._progress:
            if (rest := self._rests_until - time.monotonic()) > 0:
                if not self._stopped and self._next_job() == self._parse_next:
                    self._progress.wait(rest)
                return
        self._parse(self._take_batch(self._unparsed, PARSED, bytes_left=_PARSE_BATCH_BYTES))

    def _scan(self, paths: list[str]) -> None:
        batch = {path: self.profile.entries[path] for path in paths if self._needs_reading(path, SCANNED)}
        found = self._worker.ask("scan", [(path, _read_limit(path, entry)) for path, entry in batch.items()])
        for (path, entry), words in zip(batch.items(), found, strict=True):
            if words is None:
                batch[path] = FileProfile(entry.size, entry.time, EXCLUDED, PARSED)
            else:
                batch[path] = entry._replace(stage=SCANNED if roles.is_code(path) else PARSED, words=words)
        self.profile.update(batch)
        self.revision += bool(batch)

    def _parse(self, paths: list[str]) -> None:
        """Parse a batch of files. If the worker crashes, each file is tried alone to find the cause."""
        batch = {path: self.profile.entries[path] for path in paths if self._needs_reading(path, PARSED)}
        try:
            found = self._worker.ask("parse", [(path, _read_limit(path, entry)) for path, entry in batch.items()])
        except WorkerError:
            self._crashes += 1
            if self._stopped or self._crashes > _MAX_CRASHES:
                raise
            if len(batch) > 1:
                for path in batch:
                    self._parse([path])
                return
            # This file is the cause. It is recorded without symbols, and not tried again until it changes.
            found = [("", "")] * len(batch)
        for (path, entry), (symbols, imports) in zip(batch.items(), found, strict=True):
            batch[path] = entry._replace(stage=PARSED, symbols=symbols, imports=imports)
        self.profile.update(batch)


def _read_limit(path: str, entry: FileProfile) -> int:
    """Return how many bytes of a file are worth reading. For prose and data, the beginning is enough."""
    if entry.role not in _READ_ORDER:
        return 0
    return 1 << 20 if roles.is_code(path) else 0 if entry.role == "test" else 16 << 10
