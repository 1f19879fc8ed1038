"""/undo and /redo."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.commands import history
from astra.frontends.chat.context import ChatContext
from astra.storage.trees.rules import git_folder

if TYPE_CHECKING:
    from astra.storage.trees.plan import PlannedChange
    from astra.workbench.workspace.host import HostWorkspace
    from astra.workbench.workspace.operations import Operation

    Planner = Callable[[HostWorkspace], Operation | None]


def undo(chat: ChatContext, scope: str = "") -> None:
    from astra.runtime import undoing

    if scope.lower() not in ("", "all"):
        raise UsageError("Usage: /undo for the last request, or /undo all for the whole session.")
    plan = undoing.undo_all if scope else undoing.undo_request
    _offer(chat, plan, "There is nothing to undo. /redo takes back an undo.", "Took back", "/redo brings it back.")


def redo(chat: ChatContext) -> None:
    from astra.runtime import undoing

    _offer(chat, undoing.redo, "There is nothing to redo.", "Brought back")


def _offer(chat: ChatContext, plan: "Planner", if_nothing: str, did: str, remark: str = "") -> None:
    """Show the plan and carry it out. The sandbox keeps running, so a dev server sees this as it does any edit."""
    from astra.workbench.workspace.operations import catch_up

    def preview(workspace: "HostWorkspace") -> "Operation | None":
        catch_up(workspace, everything=False)
        return plan(workspace)

    def carry_out(workspace: "HostWorkspace") -> "list[PlannedChange]":
        catch_up(workspace)
        if not (operation := plan(workspace)) or operation.title != title:
            raise UsageError("Nothing was done, as files changed while you were asked. Try again.")
        unchanged = history.carry_out(operation)
        workspace.user_folder.scan(Cancel())
        workspace.changed += [step.path for step in operation.steps]
        return unchanged

    history.require_steps(chat)
    if not (shown := history.on_workspace(chat, preview)):
        return chat.emit(Notice(if_nothing))
    if history.confirm(chat, f"{(title := shown.title)}?", shown):
        # A sandbox learns only at its start that a repository has come or gone.
        needs_restart = any(git_folder(step.path) for step in shown.steps)
        unchanged = (history.with_sandbox_stopped if needs_restart else history.on_workspace)(chat, carry_out)
        done = f"{did} {title.split(maxsplit=2)[2]}"
        chat.emit(history.outcome(done, unchanged, remark))
    return None
