"""Throwaway copies of a session's sandbox."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from astra.history.timeline import Checkpoint, Timeline
from astra.sandbox.snapshots import Snapshots
from astra.sessions.state import State
from astra.settings import Settings
from astra.workbench.assemble import Surroundings, assemble
from astra.workbench.workbench import Workbench


@contextmanager
def scratch_bench(
    around: Surroundings, source: Timeline, checkpoints: list[Checkpoint], settings: Settings, tree: str | None = None
) -> Iterator[Workbench]:
    """The container and workspace as of `checkpoints`, or with the workspace `tree`. Nothing done in it is kept."""
    header = source.session.header
    with around.home.throwaway(header.workspace) as session, ExitStack() as stack:
        stack.callback(Snapshots(around.engine, around.home.owner(session.id)).purge)
        inherited = header.state.model_dump(include={"seed", "setup", "leave_out", "in_view", "tracked_caches"})
        session.header.state = State(**inherited, scratch=True, container="void")
        session.header.options = header.options | {"on_copy": True}
        last = [Checkpoint(step=0, before=tree, after=tree)] if tree else []
        Timeline(session, source.trees).replace([*checkpoints, *last])
        bench = stack.enter_context(closing(assemble(around, session, settings)))
        bench.start()
        yield bench
