"""Moving the git directories and dependency folders of version 0.1 from its volumes and deltas into trees."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from astra.base.mounts import EXTRA_MOUNTS, WORKSPACE
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.portable import read_volume
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.spec import SessionIdentity, Spec
from astra.storage.trees.changes import between
from astra.storage.trees.copies import with_changes, with_entries, with_subtrees
from astra.storage.trees.objects import EMPTY, EMPTY_FOLDER, Entry
from astra.storage.trees.rules import git_folder
from astra.storage.trees.tar import record_tar
from astra.workbench.history import deltas
from astra.workbench.history.timeline import Checkpoint, Timeline
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.migration.legacy import stored
from astra.workbench.workspace.private import with_private

if TYPE_CHECKING:
    from astra.workbench.workspace.host import HostWorkspace


def unpack_volumes(workspace: "HostWorkspace", engine: Engine, spec: Spec) -> None:
    """Move the volumes' files into the checkpoints before the session's first start.

    The work is done once the first checkpoint has a `sandbox` tree, so that is stored last.
    """
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    if timeline.checkpoints[0].sandbox:
        return
    state, places = timeline.session.state, _places(stored(timeline, "covered", ()))

    def read(source: SessionIdentity) -> dict[str, Entry | None]:
        found: dict[str, Entry | None] = {}
        for target in Volumes(engine, Spec(source)).existing(places):
            image = (state.sandbox.base and engine.image(state.sandbox.base)) or images.ensure(
                engine, spec.image, workspace.emit
            )
            tree = record_tar(store, owner, read_volume(engine, source, target, image["Id"]))
            found[places[target]] = EMPTY_FOLDER._replace(id=tree)
        return found

    checkpoints = with_private_files(
        timeline, with_subtrees(store, owner, EMPTY, read(spec.cached_setup) if spec.cached_setup else {})
    )
    # Only the volumes have what an action wrote that was cut off, or that no delta could hold.
    newest = read(workspace.identity) if state.sandbox.container != "void" else {}
    private = with_subtrees(store, owner, checkpoints[-1].sandbox or EMPTY, newest)
    sandbox = with_private(store, owner, timeline.sides.sandbox, checkpoints[-1].after, private)
    workspace.journal.carry_out(Transition(sides=timeline.sides.replace(sandbox=sandbox)))
    timeline.pin(checkpoints, timeline.sides)
    timeline.replace(checkpoints, timeline.sides)
    Volumes(engine, Spec(workspace.identity)).discard(_places(stored(timeline, "leave_out", ())), overlays=True)


def with_private_files(timeline: Timeline, cached_setup: str = EMPTY, limit: int | None = None) -> list[Checkpoint]:
    """Return the checkpoints, each with a `sandbox` tree that adds `cached_setup` and the deltas' private folders."""
    store, owner, found = timeline.trees, timeline.session.id, []
    recorded, private = EMPTY, cached_setup
    moved = {target: f"{WORKSPACE}/{path}" for target, path in _places(stored(timeline, "leave_out", ())).items()}
    kept: Mapping[str, str | None] = {**moved, "": None}
    for checkpoint in timeline.checkpoints[:limit]:
        if checkpoint.delta and not checkpoint.delta.lost:
            with deltas.merged(store, [checkpoint.delta], kept) as (tar, gone):
                written = between(store, EMPTY, record_tar(store, owner, tar, under=WORKSPACE[1:]))
            private = with_entries(store, owner, private, dict.fromkeys(path[len(WORKSPACE) + 1 :] for path in gone))
            private = with_changes(store, owner, private, written)
        # A file that was too large to record has an entry without content, which no copy can be made from.
        differences = between(store, recorded, checkpoint.sandbox or checkpoint.after)
        edits = {path: entry if entry and entry.id else None for path, _, entry in differences}
        recorded = with_entries(store, owner, recorded, edits)
        found.append(checkpoint.model_copy(update={"sandbox": with_private(store, owner, recorded, EMPTY, private)}))
    return found


def _places(paths: Iterable[str]) -> dict[str, str]:
    """Map each place where version 0.1 may have mounted a volume to its path in the workspace.

    The git directory of a worktree or a submodule was mounted outside /workspace.
    """
    places = {}
    for path in paths:
        places[f"{WORKSPACE}/{path}"] = path
        if git_folder(path):
            digest = hashlib.sha256(os.fsencode(path.rpartition("/")[0])).hexdigest()[:10]
            places[f"{EXTRA_MOUNTS}/git/{digest}/dir"] = path
    return places
