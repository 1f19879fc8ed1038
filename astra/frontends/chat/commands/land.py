"""/land."""

from typing import TYPE_CHECKING

from astra.agent.approval.questions import Card
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.commands.history import on_workspace, require_steps
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report

if TYPE_CHECKING:
    from astra.frontends.console.landing import Outcome
    from astra.workbench.workspace.host import HostWorkspace


def land(chat: ChatContext, branch: str | None = None) -> None:
    """The sandbox keeps running. Its git follows the new branch, as it does after a commit of the user's."""
    from astra.frontends.console.landing import Proposal

    def carry_out(workspace: "HostWorkspace") -> "Outcome":
        proposal = Proposal(workspace, name)
        if (proposal.title, proposal.lines()) != (shown.title, shown.lines()):
            raise UsageError("Nothing was landed, as files or branches changed while you were asked. Try /land again.")
        return proposal.carry_out()

    require_steps(chat)
    name = branch and branch.strip()
    shown = on_workspace(chat, lambda workspace: Proposal(workspace, name))
    if shown.has_changes and not chat.user.ask(Card(f"{shown.title}?", "\n".join(shown.lines())), chat.cancel).yes:
        chat.emit(Notice("Nothing was changed."))
        return
    outcome = on_workspace(chat, carry_out)
    chat.emit(Report(outcome.text, [("", command) for command in outcome.commands], "good"))
