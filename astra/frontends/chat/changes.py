"""Turns the workspace's recorded changes into diffs for a front end to show."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.events import ActionFinished, ActionStarted, CheckStarted, Emit, Event, Replied
from astra.frontends.chat.events import Changed, FileChange
from astra.storage.trees.changes import Change
from astra.storage.trees.patch import patch_each
from astra.storage.trees.rules import git_folder
from astra.workbench.history.timeline import Checkpoint, Timeline

if TYPE_CHECKING:
    from astra.workbench.workbench import Workbench

_MAX_FILES, _MAX_BYTES, _MAX_LINES = 50, 1 << 20, 1000


class ChangePresenter:
    """Shows what each action changed.

    The diff is made while the model thinks, and appears before the next reply, card or action.
    """

    def __init__(self, workbench: "Workbench", emit: Emit) -> None:
        self._workbench = workbench
        self._emit = emit
        self._seen = len(workbench.timeline.checkpoints)
        self._pending: Future[None] | None = None

    def before(self, event: Event) -> None:
        if isinstance(event, Replied | ActionStarted | CheckStarted):
            self.wait()

    def after(self, event: Event) -> None:
        if isinstance(event, ActionFinished):
            self._pending = background(self._show)

    def wait(self) -> None:
        if self._pending:
            self._pending.result()

    def _show(self) -> None:
        with suppress(AstraError):  # The next action reports a checkpoint that failed.
            unseen = self._workbench.checkpoints(Cancel())[self._seen :]
            self._seen += len(unseen)
            if files := file_changes(self._workbench.timeline, unseen):
                self._emit(Changed(files, by_action=True))


def file_changes(timeline: Timeline, checkpoints: Sequence[Checkpoint]) -> list[FileChange]:
    """Return a diff for each file that these checkpoints changed, within limits on number and size."""
    changes = [change for change in timeline.changes(checkpoints) if not (change.is_folder or git_folder(change.path))]
    files, shown = [], changes[:_MAX_FILES]
    patches = patch_each(timeline.trees, [[change] if _can_show(change) else [] for change in shown])
    for change, patch in zip(shown, patches, strict=True):
        if not _can_show(change):
            files.append(FileChange(change.path, 0, 0, (), "too large to show"))
            continue
        text = patch.decode(errors="replace")
        hunks = re.search(r"(?ms)^@@ .*", text)
        lines = hunks[0].replace("\r\n", "\n").split("\n")[:-1] if hunks else []
        added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
        remark = "new" if not change.before else "deleted" if not change.after else "" if lines else "binary or mode"
        files.append(FileChange(change.path, added, removed, lines[:_MAX_LINES], remark, change))
    if more := len(changes) - len(files):
        files.append(FileChange(f"and {more:,} more", 0, 0, (), f"astra diff {timeline.session.id}"))
    return files


def _can_show(change: Change) -> bool:
    return change.recorded and change.size <= _MAX_BYTES
