"""Ending runs and freeing disk space. It touches only what belongs to this home and to no live process."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.files import remove_tree
from astra.errors import AstraError, SandboxError, Stop
from astra.events import Notice
from astra.sandbox.engine import transfer
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.inventory import prune_image_cache, sessions_on_engine
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.services import remove_services
from astra.storage.sessions.catalogue import InUseError
from astra.storage.sessions.session import Header
from astra.storage.trees.garbage import collect
from astra.workbench.history.retention import thin
from astra.workbench.history.timeline import JOURNAL
from astra.workbench.home import Home
from astra.workbench.workbench import Workbench
from astra.workbench.workspace.data import WorkspaceData
from astra.workbench.workspace.slots import Slot

_DAY = 86400
KEEP_DAYS = 30
KEEP_BYTES = 10 << 30


def put_away(home: Home, workbench: Workbench) -> None:
    """End a run: stop its sandbox and save its session, or drop the session if nothing came of it."""
    session, engine, timeline = workbench.session, workbench.engine, workbench.timeline
    try:
        workbench.close()
    except (Stop, OSError) as stop:
        workbench.emit(Notice(f"{stop} The session can still be resumed.", "warning"))
    if not (session.messages or timeline.changes(timeline.checkpoints)):
        with suppress(SandboxError):  # `astra gc` removes whatever is left.
            remove_session(home, engine, session.id, keep_copy=not session.state.scratch)
        return
    session.info.sandbox = workbench.report()
    if session.state.scratch:
        return
    session.state.disk = workbench.disk_used()
    session.save()
    home.sessions.write_file(session)
    tidy_up_daily(home, engine)


def remove_session(home: Home, engine: Engine, session: str, *, keep_copy: bool = False) -> None:
    """Delete a session whose claim the caller holds. With `keep_copy`, a later session may reuse its workspace copy."""
    identity = home.identity(session)
    Snapshots(engine, identity).purge()
    header = home.sessions.header(session)
    if slot := Slot.held_by(session, identity.folder):
        (slot.release if keep_copy and not slot.status.busy else slot.remove)()
    home.forget(session)
    # A fork may still use the same workspace.
    if header and header.workspace and not (keep_copy or home.sessions.any_in(header.workspace)):
        workspace = Path(header.workspace)
        _remove_idle_copies(WorkspaceData(home.folder, workspace).folder, lambda _: True)
        if workspace.parent == home.folder / "replays":
            remove_tree(workspace)
    if (loaded := header and header.state.loaded_image) and loaded not in loaded_images(home):
        transfer.discard(engine, loaded)


def loaded_images(home: Home) -> set[str]:
    """Return the images that came out of bundles and that a kept replay, or a fork of one, still uses."""
    states = (header.state for header in home.sessions.headers(scratch=True))
    return {state.loaded_image for state in states if state.loaded_image}


def tidy_up_daily(home: Home, engine: Engine) -> None:
    stamp = home.folder / "cache/tidied"
    is_first = not stamp.exists()
    if is_first or _age(stamp) > _DAY:
        with suppress(AstraError, OSError):  # It can wait, and `astra gc` would say what is wrong.
            stamp.parent.mkdir(exist_ok=True)
            stamp.touch()
            if not is_first:
                tidy_up(home, engine, KEEP_DAYS)


def tidy_up(home: Home, engine: Engine, days: float) -> int:
    """Free what is unused or older than `days`, and return the bytes freed on the host.

    It never drops a conversation, its last snapshot, or its first and last checkpoints.
    """
    headers = {header.id: header for header in home.sessions.headers(scratch=True)}
    cached_setups = {
        header.state.sandbox.cached_setup.name for header in headers.values() if header.state.sandbox.cached_setup
    }
    builds = (declared.build for header in headers.values() for declared in header.state.sandbox.declared.values())
    cached_setups |= set(filter(None, builds))
    folders = {path.name for path in home.identity().folder.glob("*")}
    with_container_or_image = sessions_on_engine(engine, home.identity(), volumes=False)
    for name in sessions_on_engine(engine, home.identity()) | folders | set(home.trees.usage()):
        with suppress(InUseError), home.sessions.claim(name):
            if not _is_wanted(home, name, cached_setups, days):
                remove_session(home, engine, name)
            elif name in with_container_or_image:
                remove_services(engine, home.identity(name))
                _stop_and_prune(Snapshots(engine, home.identity(name)))
    _thin_checkpoints(home, list(headers.values()), days)
    updated = home.sessions.updated(scratch=True)
    for workspace_data in home.folder.glob("workspaces/*/"):
        _remove_idle_copies(
            workspace_data, lambda slot: time.time() - updated.get(slot.status.session, 0) > days * _DAY
        )
    prune_image_cache(engine, home.folder)
    for profile in home.profiles.glob("*"):
        if _age(profile) > days * _DAY:
            profile.unlink(missing_ok=True)
    home.sessions.database.shrink()
    return collect(home.trees)


def _remove_idle_copies(workspace_data: Path, is_spare: Callable[[Slot], bool]) -> None:
    """Remove the idle copies that `is_spare` picks. The git history that they share goes with the last copy."""
    for slot in Slot.idle(workspace_data.glob("copies/*/")):
        (slot.remove if is_spare(slot) else slot.release)()
    if not any(workspace_data.glob("copies/*/")):
        remove_tree(workspace_data / "git")


def _is_wanted(home: Home, name: str, cached_setups: set[str], days: float) -> bool:
    if name.startswith("setup-"):
        return name in cached_setups or _age(home.identity(name).folder) < days * _DAY
    header = home.sessions.header(name)  # It is read now, as the session may be newer than the caller's list.
    return bool(header and not header.state.scratch)


def _stop_and_prune(snapshots: Snapshots) -> None:
    """Stop a container that a crash has left, but keep it, because it holds the session's newest files."""
    for container in snapshots.containers():
        container.stop()
    snapshots.prune()


def _thin_checkpoints(home: Home, newest_first: list[Header], days: float) -> None:
    """Drop the middle checkpoints of the sessions that are old, or that take the store past its size limit."""
    usage, updated, total = home.trees.usage(), home.sessions.updated(), 0
    for header in newest_first:
        total += usage.get(header.id, 0)
        is_old = time.time() - updated.get(header.id, time.time()) > days * _DAY
        is_spare = total > KEEP_BYTES and header is not newest_first[0]
        if (is_old or is_spare) and header.id in usage and header.state.thinned_until != header.info.n_steps:
            with suppress(AstraError), home.sessions.claim(header.id):
                session = home.sessions.load(header.id, counts_as_use=False)
                timeline = home.settled(session, discard)
                # A session whose folder is missing cannot be recovered yet, and thinning would drop what that needs.
                if timeline.has_sides and not session.entries(JOURNAL):
                    thin(timeline)


def _age(path: Path) -> float:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime
    return float("inf")
