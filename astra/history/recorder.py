"""Taking checkpoints, while the model is thinking."""

import os
import re
import threading
import time
from collections.abc import Callable, Set
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from astra.cancel import Cancel
from astra.errors import AstraError, Status, Stop, StorageError
from astra.events import Emit, Notice
from astra.history.blame import not_the_agents
from astra.history.shift import Shift
from astra.history.timeline import Checkpoint, Patch, Timeline
from astra.text import listed
from astra.threads import Deferred, background, result
from astra.trees.changes import between
from astra.trees.copies import amended
from astra.trees.survey import Surveyed

_FREE, _CHEAP, _DEAR = 0.001, 0.008, 0.25
"""Seconds for a look at the whole workspace."""
_ONLY_READS = re.compile(r"(ls|cat|head|tail|wc|grep|rg|git (status|diff|log|show)) [^\n;&|>`$(]*")
_PULSE = 0.5
_HEAD_START = 0.008


class Recorder:
    """`covered` names the paths to leave out."""

    def __init__(
        self, timeline: Timeline, root: Path, state: Path, emit: Emit, covered: Callable[[], Set[str]] = frozenset
    ) -> None:
        self.timeline = timeline
        self.users: set[str] = set()
        """What has changed since the first look, and was not the agent's doing."""
        self.left_jobs = False
        """Jobs outlived the last step's checkpoint, which therefore may lack their files outside the workspace."""
        self._jobs: tuple[int, Callable[[], bool]] | None = None
        """While only jobs keep the shift open: their step, and how to tell whether they still run."""
        self._root = root
        self._emit = emit
        self._covered = covered
        self._shift = Shift(state / "shift")
        self.tree = timeline.checkpoints[-1].after if timeline.checkpoints else ""
        """The workspace as it was last seen."""
        self._surveyed: Surveyed | None = None
        self._rests_on_survey = False
        self._changed: list[str] = []
        self._reported: set[str] = set()
        self._scanned_at = self._scan_took = 0.0
        self._pending = Deferred(0, lambda: None)
        self._watcher: Future[None] | None = None
        self._turn = threading.Lock()
        self._idle_scan = Cancel()
        self._closed = threading.Event()

    @property
    def is_up_to_date(self) -> bool:
        """Whether all that the sandbox has done is on record."""
        return self._shift.is_recorded

    @property
    def has_started(self) -> bool:
        return bool(self._watcher)

    def take_up(self, surveyed: Surveyed) -> None:
        """The first look can start from what a survey saw."""
        self._surveyed, self._rests_on_survey = None if self._scanned_at else surveyed, False

    def catch_up(self) -> None:
        """Record how things stand with no sandbox running: at the start, after a crash, or at the end."""
        with self._turn:
            self._checkpoint(self.timeline.session.info.n_steps, None)
            self._shift.end()
            self._shift.recorded(self._scanned_at)

    def start(self) -> None:
        """Begin with a first checkpoint, then keep an eye on the workspace. Later calls do nothing."""
        if not self._watcher:
            self._pending, self._watcher = Deferred(0, self.catch_up), background(self._watch)

    def for_the_agent(self, work: Callable[[], bool]) -> None:
        """Count what astra itself does in `work` as the agent's. It says whether it changed anything."""
        with self._ahead_of_idle_scans():
            was_recorded = self._shift.is_recorded
            with self._shift.reopened():
                changed = work()
            if changed:
                self._checkpoint(self.timeline.session.info.n_steps, None)
            elif was_recorded:
                self._shift.forget()

    def before(self, command: str, cancel: Cancel) -> None:
        """Get the user's latest edits on record before an action can overwrite them."""
        self.wait(cancel)
        with self._ahead_of_idle_scans():
            # Looking at everything again would keep the action waiting in a large workspace.
            affordable = _FREE if _ONLY_READS.fullmatch(command) else _CHEAP
            if not self._shift.is_open and (self._scan_took < affordable or self._names_an_edited_file(command)):
                self._checkpoint(0, None, cancel)
            self._jobs = None
            self._shift.begin()

    def last_active(self) -> float:
        return self._shift.last_active()

    def clock_off(self) -> None:
        """Nothing runs in the sandbox any more, so every change from now on is the user's."""
        self._shift.end()

    def after(self, step: int, has_jobs: Callable[[], bool], take_patch: Callable[[], Patch | None]) -> None:
        """Record what a step changed, in the background. `take_patch` gives the container's part, if it has one."""

        def take(earlier: Future[None]) -> None:
            earlier.result()
            with self._turn:
                self.left_jobs = self._shift.is_open and has_jobs()
                self._jobs = (step, has_jobs) if self.left_jobs else None
                if not self.left_jobs:
                    self._shift.end()
                self._checkpoint(step, take_patch)

        # Sharing the interpreter with a scan would hold up the next model call.
        self._pending = Deferred(_HEAD_START, partial(take, self._pending.hurry()))

    def wait(self, cancel: Cancel) -> None:
        result(self._pending.hurry(), cancel)

    def take_failure(self) -> bool:
        """Whether the last checkpoint could not be stored, as on a full disk. If so, the caller takes it again."""
        if has_failed := self._pending.future.done() and isinstance(self._pending.future.exception(), StorageError):
            self._pending = Deferred(0, lambda: None)
        return has_failed

    def take_changed(self) -> list[str]:
        """The paths that are known to have changed since the last call."""
        changed, self._changed = self._changed, []
        return changed

    def close(self) -> None:
        self._closed.set()
        self._pending.hurry().exception()
        with self._turn:  # Let an idle scan finish before the stores are closed.
            pass

    def _ahead_of_idle_scans(self) -> AbstractContextManager[bool]:
        self._idle_scan.request(Stop(Status.INTERRUPTED, "Other work is due."))
        return self._turn

    def _checkpoint(
        self, step: int, take_patch: Callable[[], Patch | None] | None, cancel: Cancel | None = None
    ) -> None:
        trees, owner = self.timeline.trees, self.timeline.session.id
        is_during_run = bool(self._scanned_at)
        # When the container has only been started, a second look at a large workspace would hold up the first action.
        is_known = take_patch and self._rests_on_survey and self._scan_took > _DEAR and self.is_up_to_date
        before = after = self.tree if is_known else self._scan(cancel)
        if self.tree and (changes := between(trees, self.tree, after)):
            users = not_the_agents(changes, self._root, self._shift, self.timeline)
            if len(users) < len(changes):
                before = amended(trees, owner, self.tree, {change.path: change.after for change in users})
            if is_during_run:
                self.users.update(change.path for change in users if not change.is_folder)
            self._changed += [change.path for change in changes]
        patch = take_patch() if take_patch else None
        saved = self.timeline.checkpoints
        # The user's own edits need a checkpoint only as part of the state after a step.
        if before != after or patch or not saved or (take_patch and after != saved[-1].after):
            self.timeline.add(Checkpoint(step=step, before=before, after=after, patch=patch))
        self.tree = after
        self._shift.recorded(self._scanned_at)

    def _scan(self, cancel: Cancel | None) -> str:
        surveyed, self._surveyed = self._surveyed if self.is_up_to_date else None, None
        began = surveyed.began if surveyed else time.time()
        self.timeline.leave_out(self._covered())
        recording = self.timeline.record(self._root, cancel, surveyed)
        if not self._covered() <= self.timeline.rules.leave_out:  # A background job moved something meanwhile.
            return self._scan(cancel)
        self._scanned_at, self._scan_took = began, surveyed.took if surveyed else time.time() - began
        self._rests_on_survey = bool(surveyed)
        if news := recording.skipped.keys() - self._reported:
            self._reported |= news
            paths = listed([f"{path} ({recording.skipped[path]})" for path in sorted(news)])
            self._emit(Notice(f"Not in checkpoints, so not in diff or undo: {paths}", "warning"))
        return recording.tree

    def _names_an_edited_file(self, command: str) -> bool:
        for word in set(re.findall(r"[\w./@+-]{1,255}", command[:20_000])):
            with suppress(OSError, UnicodeError):
                if (
                    os.lstat(self._root / word.removeprefix("/workspace/").lstrip("/")).st_ctime
                    > self._scanned_at - 0.01
                ):
                    return True
        return False

    def _watch(self) -> None:
        asking: Future[None] | None = None
        while not self._closed.wait(_PULSE):
            with suppress(AstraError, OSError):  # The next checkpoint reports it.
                if self._shift.is_open:
                    self._shift.pulse()
                    if self._jobs and (not asking or asking.done()):  # A slow answer must not stop the pulse.
                        asking = background(self._see_whether_jobs_have_ended)
                elif time.time() > self._scanned_at + max(1, 10 * self._scan_took) and self._pending.future.done():
                    self._idle_scan = cancel = Cancel()
                    with self._turn:
                        # What an action that has just ended did belongs to its step, whose checkpoint is coming.
                        if self.is_up_to_date and not self._closed.is_set():
                            self._checkpoint(0, None, cancel)

    def _see_whether_jobs_have_ended(self) -> None:
        """From then on, changes are the user's again."""
        with self._turn:
            if self._jobs and not self._closed.is_set():
                step, has_jobs = self._jobs
                if not has_jobs():
                    self._jobs = None
                    self._shift.end()
                    self._checkpoint(step, None)
