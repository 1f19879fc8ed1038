"""/mode, /plan, /yolo and /rules."""

from astra.agent.approval import saved
from astra.agent.approval.modes import Mode
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report, StatusChanged


def switch(chat: ChatContext, switches: dict[str, bool]) -> None:
    """Change the mode at once. A task that is under way follows before its next action."""
    chat.active.change(**switches)
    chat.user.reconsider()
    # The mode decides whether to keep what background jobs write from now on.
    if (run := chat.active.run) and not chat.inbox.busy:
        run.workbench.begin_turn(run.settings)
    chat.emit(StatusChanged())


def mode(chat: ChatContext, name: str = "") -> None:
    if not name:
        rows = [(each.value, each.summary) for each in Mode]
        chat.emit(Report(f"The mode is {Mode.of(chat.active.settings)}. /mode NAME changes it.", rows))
        return
    typed = " ".join(name.lower().replace("-", " ").split())
    if not (chosen := next((each for each in Mode if typed in (each.value, each.label)), None)):
        raise UsageError(f"There is no mode {name}. The modes are {', '.join(Mode)}.")
    switch(chat, chosen.switches)
    chat.emit(Notice(chosen.summary))


def plan(chat: ChatContext) -> None:
    chat.active.change(plan=not chat.active.settings.plan)
    if run := chat.active.run:  # This command waits its turn, so no task is running.
        run.workbench.begin_turn(run.settings)
    chat.emit(Notice(f"Plan mode is on. {Mode.PLAN.summary}" if chat.active.settings.plan else "Plan mode is off."))


def yolo(chat: ChatContext) -> None:
    switch(chat, {"yolo": not chat.active.settings.yolo})
    chat.emit(Notice(Mode.for_approval(chat.active.settings).summary))


def rules(chat: ChatContext, argument: str = "") -> None:
    workspace = chat.active.launch.workspace
    kept = saved.rules(workspace)
    match argument.split():
        case [] if kept:
            rows = [(str(number), rule) for number, rule in enumerate(kept, 1)]
            chat.emit(Report("These commands run unasked in this workspace. /rules remove NUMBER removes one.", rows))
        case []:
            chat.emit(Report("This workspace has no rules. On a command's card, s saves one."))
        case ["remove", *words] if words:
            name = " ".join(words)
            if not (gone := [rule for number, rule in enumerate(kept, 1) if name in (str(number), rule, "all")]):
                raise UsageError(f"There is no rule {name}. /rules lists them.")
            saved.set_rules(workspace, [rule for rule in kept if rule not in gone])
            chat.emit(Notice(f"Removed: {', '.join(gone)}"))
        case _:
            raise UsageError("Usage: /rules, or /rules remove with a rule, its number or all")
