"""Taking over a session of version 0.1, which worked in the user's folder itself and kept private files in volumes."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from astra.cancel import Cancel
from astra.files import remove_tree
from astra.guard import names
from astra.history import patches
from astra.history.fork import sides_at
from astra.history.timeline import Checkpoint, Timeline
from astra.sandbox.engine import Engine
from astra.sandbox.spec import Owner, Spec
from astra.sandbox.stash import read_volume
from astra.sandbox.volumes import Volumes
from astra.trees.changes import Change, between
from astra.trees.copies import amended, changed, grafted
from astra.trees.objects import EMPTY, EMPTY_FOLDER
from astra.trees.rules import Filter, git_folder, is_within, lineage
from astra.trees.scanner import Scanner
from astra.trees.store import Store
from astra.trees.tar import record_tar
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.private import with_private
from astra.workbench.workspace.slots import Slot, Tenancy
from astra.workspace import paths
from astra.workspace.view import SHELF, WORKSPACE

if TYPE_CHECKING:
    from astra.workbench.workspace.host import HostWorkspace

_NEVER_RECORDED = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv"),
        *("node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"),
        *("target", ".gradle", ".zig-cache"),
    }
)
_UNSEEN_AFTER_A_CRASH = 2 * 10**9


def was_out_of_sight(path: str) -> bool:
    """Version 0.1 left folders with these names out of its checkpoints, on no other evidence."""
    return not _NEVER_RECORDED.isdisjoint(path.split("/"))


def stored(timeline: Timeline, name: str, default: Any) -> Any:
    """A field of the session's state that only version 0.1 wrote."""
    return (timeline.session.state.model_extra or {}).get(name, default)


def adopt(workspace: "HostWorkspace", cancel: Cancel) -> bool:
    """Give such a session its sides, and say whether it was one. This needs no engine."""
    timeline, store, owner, state = workspace.timeline, workspace.timeline.trees, workspace.session.id, workspace.owner
    if timeline.has_sides or not timeline.checkpoints:
        return False
    sides = sides_at(timeline, timeline.checkpoints)
    if not workspace.way_out:
        workspace.session.state.detached, workspace.way_in = True, False
        if (slot := Slot(state.folder)).root.is_dir():
            slot.mark(Tenancy(owner, busy=True, owner=str(slot.root.stat()[4:6])))
        timeline.advance(sides.but(base=stored(timeline, "applied", "") or sides.work))
        return True
    base = changed(store, owner, sides.work, _cut_off_changes(workspace, sides.work, cancel))
    held = between(store, EMPTY, _tree_of(store, owner, state.folder / "held"))
    work = changed(store, owner, base, [c for c in held if not (c.is_folder and store.find(base, c.path))])
    checkpoint = Checkpoint(step=workspace.session.info.n_steps, before=sides.work, after=work)
    sides = sides.but(
        base=base, work=work, sandbox=changed(store, owner, sides.sandbox, between(store, sides.work, work))
    )
    timeline.advance(sides, checkpoint if checkpoint.before != work else None)
    if (state.folder / "armed.json").exists():
        _take_out_what_was_planted(workspace)
        _remove_mount_points(workspace.folder, workspace.site.recall("stubs") or ())
        (state.folder / "armed.json").unlink()
    remove_tree(state.folder / "held")
    return True


def with_private_files(timeline: Timeline, owner: str, seed: str = EMPTY, limit: int | None = None) -> list[Checkpoint]:
    """The checkpoints, with what their container patches hold of the git directories and the dependency folders."""
    store, private, found = timeline.trees, seed, []
    gits = (path.removesuffix(".git").rstrip("/") for path in stored(timeline, "leave_out", ()) if git_folder(path))
    moved: dict[str, str | None] = {
        _shelved(folder): f"{WORKSPACE}/{folder}/.git".replace("//", "/") for folder in gits
    }
    for checkpoint in timeline.checkpoints[:limit]:
        if checkpoint.patch and not checkpoint.patch.lost:
            with patches.merged(store, [checkpoint.patch], moved | {WORKSPACE: WORKSPACE, "": None}) as (tar, _, gone):
                written = between(store, EMPTY, record_tar(store, owner, tar, under=WORKSPACE[1:]))
            private = amended(store, owner, private, dict.fromkeys(path[len(WORKSPACE) + 1 :] for path in gone))
            private = changed(store, owner, private, written)
        sandbox = with_private(store, owner, checkpoint.sandbox or checkpoint.after, EMPTY, private)
        found.append(checkpoint.model_copy(update={"sandbox": sandbox}))
    return found


def unpack_volumes(workspace: "HostWorkspace", engine: Engine, seed: Owner | None) -> None:
    """Before such a session's first start, move its private files from the volumes and patches into its trees."""
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.owner
    if timeline.checkpoints[0].sandbox:
        return
    volumes = [path for path in stored(timeline, "covered", ()) if not names.is_env_path(path) or git_folder(path)]
    image = timeline.session.state.base or ""
    files = _read(store, engine, seed, owner, volumes, image) if seed else EMPTY
    checkpoints, sides = with_private_files(timeline, owner.session, files), timeline.sides
    # Only the volumes have what an action wrote that was cut off, or that no patch could hold.
    newest = _read(store, engine, owner, owner, volumes, image) if timeline.session.state.container != "void" else EMPTY
    roots = {path: entry for path in volumes if (entry := store.find(newest, path))}
    private = grafted(store, owner.session, checkpoints[-1].sandbox or EMPTY, roots)
    sandbox = with_private(store, owner.session, sides.sandbox, checkpoints[-1].after, private)
    workspace.journal.carry_out(Transition(sides=sides.but(sandbox=sandbox)))
    timeline.pin(checkpoints, timeline.sides)
    timeline.replace(checkpoints, timeline.sides)
    gits = (_shelved(path.removesuffix(".git").rstrip("/")) for path in volumes if git_folder(path))
    Volumes(engine, Spec(owner)).discard([*(f"{WORKSPACE}/{path}" for path in volumes), *gits], overlays=True)


def _read(store: Store, engine: Engine, source: Owner, owner: Owner, folders: list[str], image: str) -> str:
    if not engine.image(image):
        return EMPTY
    found = {}
    for target in Volumes(engine, Spec(source)).existing(f"{WORKSPACE}/{folder}" for folder in folders):
        tree = record_tar(store, owner.session, read_volume(engine, source, target, image))
        found[target[len(WORKSPACE) + 1 :]] = EMPTY_FOLDER._replace(id=tree)
    return grafted(store, owner.session, EMPTY, found)


def _shelved(folder: str) -> str:
    """Where the git directory of a worktree or a submodule was."""
    return f"{SHELF}/git/{hashlib.sha256(os.fsencode(folder)).hexdigest()[:10]}/dir"


def _tree_of(store: Store, owner: str, folder: Path) -> str:
    return Scanner.once(store, owner, folder, Filter()) if folder.is_dir() else EMPTY


def _cut_off_changes(workspace: "HostWorkspace", work: str, cancel: Cancel) -> list[Change]:
    """What a crashed run wrote last. It left the times at which it was at work, and nothing else tells."""
    began, ended, pulse = (_ctime(workspace.owner.folder / "shift" / name) for name in ("began", "ended", "pulse"))
    if not began:
        return []
    users, ended = workspace.users, ended or pulse + _UNSEEN_AFTER_A_CRASH
    changes = between(workspace.timeline.trees, work, users.look(cancel))
    unseen = {*stored(workspace.timeline, "leave_out", ()), *users.hidden}

    def is_agents(path: str) -> bool:
        own, *above = (_ctime(users.root / part) for part in reversed(["", *lineage(path)]))
        return own <= ended and max(own, *above) >= began and (own >= began or not own or bool(above[1:]))

    seen = (
        c for c in changes if not (is_within(c.path, unseen) or was_out_of_sight(c.path) or users.keeps_out(c.path))
    )
    return [change for change in seen if is_agents(change.path)]


def _take_out_what_was_planted(workspace: "HostWorkspace") -> None:
    """A run that ended in order did this itself."""
    timeline, store, owner, sides = (
        workspace.timeline,
        workspace.timeline.trees,
        workspace.session.id,
        workspace.timeline.sides,
    )
    made = [change for change in timeline.changes(timeline.checkpoints) if not change.before]
    obeyed = names.GIT_DIRECTORY_PARTS - {"head", "objects", "refs"}
    in_git = [c for c in made if (top := git_folder(c.path)) and c.path[len(top) + 1 :].partition("/")[0] in obeyed]
    held = workspace.sync.auto_run(sides.work, [change for change in made if not git_folder(change.path)])
    planted = [change for change in made if change.path in held] + in_git
    found, gone = changed(store, owner, EMPTY, planted), dict.fromkeys(change.path for change in planted)
    base = amended(store, owner, sides.base, gone)
    workspace.journal.carry_out(
        Transition(sides=sides.but(base=base), found=found, wanted=amended(store, owner, found, gone))
    )


def _remove_mount_points(workspace: Path, stubs: Iterable[str]) -> None:
    for path in stubs:
        parent, _, name = path.rpartition("/")
        with suppress(OSError), paths.open_folder(workspace, parent) as folder:
            os.rmdir(name, dir_fd=folder)


def _ctime(path: Path) -> int:
    with suppress(OSError):
        return os.lstat(path).st_ctime_ns
    return 0
