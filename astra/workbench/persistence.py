"""Keeping the files that a session's container has outside the workspace, from one start to the next.

Each checkpoint has a delta of those files. Light changes are restored from the deltas at the next start. Heavy changes,
and any that no delta holds, are committed to a snapshot at the stop. The deltas also serve after a rewind or a fork,
and when someone has removed the container or the snapshot.
"""

from astra.base.mounts import EXTRA_MOUNTS, WORKSPACE
from astra.events import Emit, Notice
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.sandbox import Sandbox
from astra.workbench.history import deltas
from astra.workbench.history.deltas import DeltaRecorder
from astra.workbench.history.timeline import Timeline

_MAX_LIGHT_BYTES = 64 << 20


class Persistence:
    def __init__(self, timeline: Timeline, sandbox: Sandbox, emit: Emit) -> None:
        self._timeline = timeline
        self._sandbox = sandbox
        self._emit = emit
        self._state = timeline.session.state.sandbox
        self._snapshots = Snapshots(sandbox.engine, sandbox.spec.identity)
        self._must_restore = False
        """The engine lacks the session's newest files, so the coming start takes them from the deltas."""
        self.recorder = DeltaRecorder(sandbox, timeline, is_complete=self._state.container != "open")

    def before_start(self) -> str | None:
        """Decide whether the files must be restored from deltas. If so, return the image that those apply to."""
        status = self._state.container
        if status == "void":
            self._snapshots.purge()
        elif status is None or self._engine_has_files(status):
            return None
        if self._state.had_another_image(self._sandbox.spec.image):
            return None  # The user has chosen another image, which the deltas do not fit.
        self._must_restore, self._timeline.session.state.conversation.removed = True, status == "open"
        needed = deltas.surviving(self._timeline.checkpoints)
        return needed[-1].base if needed and not self._sandbox.spec.cached_setup else None

    def after_start(self) -> None:
        sandbox, timeline = self._sandbox, self._timeline
        if self._must_restore or sandbox.was_removed:
            self._restore()
            self._must_restore = sandbox.was_removed = False
        if self._state.had_another_image(sandbox.spec.image):
            self._emit(Notice("With another image, the files outside the workspace start afresh.", "warning"))
        self._state.container, self._state.image = "open", sandbox.spec.image
        self._state.base = sandbox.provisioned.base
        timeline.session.save()

    def stop(self) -> None:
        """Stop the sandbox, commit it if need be, and note in the session where its newest files are."""
        sandbox, is_complete, was_running = self._sandbox, self.recorder.is_complete, self._sandbox.is_running
        needed = deltas.needed(self._timeline.checkpoints) if is_complete else None
        is_light = needed is not None and sum(delta.size for delta in needed) < _MAX_LIGHT_BYTES
        commit = not (self._timeline.session.state.scratch or is_light)
        changed = sandbox.stop(commit=commit)
        if is_complete and was_running and self._state.container == "open":
            latest = self._snapshots.latest()
            # A container that someone has just removed cannot have been committed.
            is_saved = commit and (
                (latest and latest["Id"] != sandbox.provisioned.image["Id"]) or self._snapshots.containers()
            )
            self._state.snapshot = bool(latest)
            self._state.container = "patched" if changed and not is_saved else "closed"

    def _restore(self) -> None:
        sandbox, timeline = self._sandbox, self._timeline
        if has_lost_some := deltas.needed(timeline.checkpoints) is None:
            self._emit(Notice("The last changes to the sandbox's own files could not be recorded.", "warning"))
        if surviving := deltas.surviving(timeline.checkpoints):
            # Version 0.1 had the workspace's private files in its deltas, and those are in the copy by now.
            skipped = [WORKSPACE, EXTRA_MOUNTS]
            has_new_base = surviving[-1].cached_setup != deltas.cached_setup_of(sandbox)
            if has_new_base:  # The old lists would drop the users and groups that the new setup has added.
                skipped += ["/etc/passwd", "/etc/group"]
            deltas.restore(sandbox, timeline.trees, surviving, dict.fromkeys(skipped))
            self.recorder.after_restore(has_new_base=has_new_base)
        self.recorder.is_complete &= not has_lost_some

    def _engine_has_files(self, status: str) -> bool:
        """Say whether a snapshot or a stopped container still has the session's newest files."""
        if status == "patched":
            return False
        has_snapshot = status == "closed" and (not self._state.snapshot or self._snapshots.latest())
        return bool(has_snapshot or self._snapshots.containers())
