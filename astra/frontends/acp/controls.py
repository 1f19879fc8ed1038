"""What an editor shows around the transcript: the mode, the commands, the plan, the usage and the title."""

from collections.abc import Iterator

from acp import schema

from astra.agent.approval.modes import Mode
from astra.agent.plan import Plan
from astra.base.text import visible
from astra.frontends.acp.markdown import inert
from astra.frontends.chat.commands.table import Command
from astra.frontends.chat.controller import Chat

Control = (
    schema.CurrentModeUpdate
    | schema.AvailableCommandsUpdate
    | schema.AgentPlanUpdate
    | schema.UsageUpdate
    | schema.SessionInfoUpdate
)

_INSTEAD = {
    **dict.fromkeys(["/new", "/resume", "/history"], "Use the editor's own list of threads."),
    **dict.fromkeys(["/cancel", "/copy", "/exit", "/quit"], "Use the editor's own button."),
    **{f"/{name}": f"Close this thread, and run `astra {name}` in a terminal." for name in ("rewind", "fork")},
    "/shell": "Use !COMMAND, or run `astra shell` in a terminal.",
    "/jev": "Use it in a terminal, where a key can be typed unseen.",
}
"""These commands need a terminal, or would leave the editor showing another conversation than the session's."""
UNAVAILABLE = {name: f"is not available in an editor. {advice}" for name, advice in _INSTEAD.items()}


def modes(chat: Chat) -> schema.SessionModeState:
    every = [schema.SessionMode(id=mode.value, name=mode.label.capitalize(), description=mode.summary) for mode in Mode]
    return schema.SessionModeState(current_mode_id=chat.mode.value, available_modes=every)


class Controls:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._sent: dict[str, Control] = {}
        self._built: object = None

    def mark_plan_built(self) -> None:
        self._built = self._chat.active.session.state.conversation.plan

    def changes(self) -> Iterator[Control]:
        """Yield those that differ from what the editor was last sent."""
        for control in self._current():
            if self._sent.get(control.session_update) != control:
                self._sent[control.session_update] = control
                yield control

    def _current(self) -> Iterator[Control]:
        active, info = self._chat.active, self._chat.active.session.info
        yield schema.CurrentModeUpdate(current_mode_id=self._chat.mode.value)
        yield schema.AvailableCommandsUpdate(available_commands=[*map(_available, self._chat.commands)])
        if title := active.session.header.title:
            yield schema.SessionInfoUpdate(title=visible(title))
        if window := active.window:
            cost = None if info.cost.usd is None else schema.Cost(amount=info.cost.usd, currency="USD")
            yield schema.UsageUpdate(used=info.tokens.last_context, size=window, cost=cost)
        if (plan := active.session.state.conversation.plan) or "plan" in self._sent:
            status: schema.PlanEntryStatus = "completed" if plan == self._built else "pending"
            steps = Plan.model_validate(plan).steps if plan else []
            entries = [schema.PlanEntry(content=inert(step.action), priority="medium", status=status) for step in steps]
            yield schema.AgentPlanUpdate(entries=entries)


def _available(command: Command) -> schema.AvailableCommand:
    hint = command.usage.partition(" ")[2]
    argument = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None
    return schema.AvailableCommand(name=command.name[1:], description=inert(command.summary), input=argument)
