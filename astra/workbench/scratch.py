"""Throwaway copies of a session's sandbox."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from astra.base.threads import wait_for
from astra.cancel import Cancel
from astra.sandbox.engine.snapshots import Snapshots
from astra.settings import Settings
from astra.storage.sessions.state import SessionState
from astra.workbench.assemble import RunContext, assemble
from astra.workbench.git.private_git import share_git_exports
from astra.workbench.history.fork import sides_at
from astra.workbench.history.timeline import Checkpoint, Timeline
from astra.workbench.workbench import Workbench
from astra.workbench.workspace.private import with_private


@contextmanager
def scratch_workbench(
    context: RunContext,
    source: Timeline,
    checkpoints: list[Checkpoint],
    settings: Settings,
    cancel: Cancel,
    tree: str | None = None,
) -> Iterator[Workbench]:
    """Give a started workbench that is as it was at the last of `checkpoints`, and is thrown away afterwards.

    With `tree`, its workspace has the project's files of that tree instead.
    """
    header, home = source.session.header, context.home
    with home.throwaway(header.workspace) as session, ExitStack() as stack:
        stack.callback(Snapshots(context.engine, home.identity(session.id)).purge)
        inherited = header.state.model_dump(
            include={"sandbox": {"cached_setup", "setup", "base", "declared"}}
            | dict.fromkeys(["outputs", "time_zone", *(header.state.model_extra or ())], True)
        )
        session.header.state = SessionState(**inherited, scratch=True, detached=True)
        session.state.sandbox.container = "void"
        session.header.options = header.options | {"on_copy": True, "mount": False}
        timeline = Timeline(session, source.trees)
        sides = sides_at(timeline, checkpoints).replace(hidden=source.sides.hidden)
        if tree:
            sandbox = with_private(source.trees, session.id, tree, sides.work, sides.sandbox)
            sides = sides.replace(base=tree, work=tree, sandbox=sandbox)
        timeline.pin(checkpoints, sides)
        timeline.replace(checkpoints, sides)
        share_git_exports(home.identity(header.id).folder, home.identity(session.id).folder)
        workbench = stack.enter_context(
            closing(assemble(context, session, settings.model_copy(update={"setup": "none"})))
        )
        wait_for(workbench.start(cancel), cancel)
        yield workbench
