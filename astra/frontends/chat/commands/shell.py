"""/shell and !COMMAND, with which the user works in the sandbox."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from astra.base.threads import wait_for
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import TerminalHandover

if TYPE_CHECKING:
    from astra.runtime.run import Run


def shell(chat: ChatContext) -> None:
    if not chat.has_terminal:
        raise UsageError("/shell needs a terminal.")
    # Only the shell runs on the main thread. Its changes are recorded here, where no signal can interrupt that.
    with _users_turn(chat) as run, run.workbench.terminal(chat.cancel) as attach:
        chat.emit(handover := TerminalHandover("This is the sandbox. `exit` takes you back to astra.", attach))
        try:
            code = wait_for(handover.future, chat.cancel)
        finally:
            handover.future.cancel()
    chat.emit(Notice(f"The shell exited with {code}."))


def run_command(chat: ChatContext, command: str) -> None:
    from astra.runtime.manual import run_for_user

    if not command:
        raise UsageError("Put a command after the !, as in !git status. It runs in the sandbox.")
    with _users_turn(chat) as run:
        run_for_user(run.workbench, command, chat.cancel)
    chat.cancel.check()


@contextmanager
def _users_turn(chat: ChatContext) -> "Iterator[Run]":
    from astra.runtime.manual import users_turn

    with chat.task() as run:
        try:
            run.begin_turn(chat.cancel)
            with users_turn(run.workbench, chat.cancel):
                yield run
        finally:
            run.abandon_turn()
