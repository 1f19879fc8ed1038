"""Going back to a step: in the session itself, or in a new one."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from astra.agent.transcript import length_after
from astra.base.callbacks import discard
from astra.errors import UsageError
from astra.events import Notice
from astra.settings import Settings
from astra.workbench.history import deltas
from astra.workbench.history.fork import base_of_fork, duplicate, sides_at, truncate_to_step
from astra.workbench.home import Home
from astra.workbench.workspace import migration, operations
from astra.workbench.workspace.host import HostWorkspace


def fork_session(home: Home, name: str, step: int | None, flags: Mapping[str, Any]) -> str:
    """Fork a session at a step, and return the new id. Its copy and its container are made when it is first used."""
    source = home.recorded(name, discard)
    parent = source.session
    step = parent.info.n_steps if step is None else step
    kept, stored = source.until(step), parent.header.options
    if migration.awaits_adoption(source):
        raise UsageError(
            f"Session {parent.id} is from version 0.1, and is still running or has lost its workspace. "
            "Let it end, or resume it once with -C FOLDER."
        )
    options = Settings.load(Path(parent.header.workspace or ""), flags, stored).to_store()
    twin = duplicate(home.sessions, source, home.identity(parent.id))
    sides = sides_at(twin, kept)
    if stored.get("on_copy"):
        base = source.sides.base
    else:
        base = base_of_fork(twin, sides.work, source.checkpoints[len(kept) :])
    header = twin.session.header
    header.title = f"Fork of {parent.id} at step {step}: {header.title}"
    header.options = options | {name: stored.get(name) for name in ("model", "base_url")}
    header.options |= {"on_copy": True, "mount": False}
    header.state.detached = True
    twin.pin((), sides := sides.replace(base=base))
    truncate_to_step(twin, step, length_after(parent.messages, step), sides)
    return header.id


def plan_rewind(
    home: Home, workspace: HostWorkspace, step: int, kept_as: Callable[[str], object]
) -> operations.Operation:
    if deltas.needed(workspace.timeline.until(step)) is None:
        workspace.emit(
            Notice("The container's files at that step could not be recorded. It will have older ones.", "warning")
        )
    return operations.rewind(workspace, home.sessions, step, length_after(workspace.session.messages, step), kept_as)
