"""`astra acp`: the assistant inside an editor."""

import os
import stat
import sys

from astra.base.signals import interruptible
from astra.cli.options import DECLARED, LOOP, MODEL, SANDBOX, Flags, with_flags
from astra.errors import UsageError


@with_flags(MODEL, LOOP, SANDBOX, DECLARED)
def acp(flags: Flags) -> None:
    """Serve an editor, such as Zed, over the Agent Client Protocol. The options hold for each of its sessions."""
    if not (sys.stdin and _is_pipe(sys.stdin.fileno()) and _is_pipe(sys.stdout.fileno())):
        raise UsageError("`astra acp` talks to an editor through pipes. Add it to the editor's agents, or run `astra`.")
    import asyncio

    from astra.frontends.acp.serve import serve

    with interruptible() as stop:
        asyncio.run(serve(flags, stop))
        stop.check()


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
