"""Keeping a session's container in step with its checkpoints, across stops, crashes, rewinds and pruned images."""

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
        self.recorder = DeltaRecorder(sandbox, timeline, is_complete=self._state.container != "open")

    def before_start(self) -> str | None:
        """Before a start. Returns the image to start from, if the files have to be rebuilt on it."""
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
            if is_lossy := deltas.needed(timeline.checkpoints) is None:
                self._emit(Notice("The last changes to the sandbox's own files could not be recorded.", "warning"))
            if needed := deltas.surviving(timeline.checkpoints):
                # Version 0.1 had the workspace's private files in its deltas, and those are in the copy by now.
                moved: dict[str, str | None] = dict.fromkeys([WORKSPACE, EXTRA_MOUNTS])
                if on_another_setup := needed[-1].cached_setup != deltas.cached_setup_of(
                    sandbox
                ):  # Then the setup's files win.
                    moved |= dict.fromkeys(["/etc/passwd", "/etc/group"])
                deltas.restore(sandbox, timeline.trees, needed, moved)
                self.recorder.restored(on_another_setup=on_another_setup)
            self.recorder.is_complete &= not is_lossy
            self._must_restore = sandbox.was_removed = False
        if self._state.had_another_image(sandbox.spec.image):
            self._emit(Notice("With another image, the files outside the workspace start afresh.", "warning"))
        self._state.container, self._state.image = "open", sandbox.spec.image
        self._state.base = sandbox.provisioned.base
        timeline.session.save()

    def stop(self) -> None:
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

    def _engine_has_files(self, status: str) -> bool:
        """Whether the engine still has the session's newest files."""
        if status == "patched":
            return False
        has_snapshot = status == "closed" and (not self._state.snapshot or self._snapshots.latest())
        return bool(has_snapshot or self._snapshots.containers())
