"""What is said to the model before the loop starts: on a new session, a resumed one, or a further request."""

from astra.agent import briefing, transcript
from astra.agent.context import context
from astra.agent.prompts import prompt
from astra.agent.task import Task
from astra.messages import Extra, Message, Result


def open_turn(task: Task, request: str | None, *, resumed: bool, direct: bool = False) -> None:
    """Add the request to the conversation, with whatever else the model has yet to hear.

    A `direct` request needs only an answer, so the description of the repository waits for the first real task.
    """
    session = task.workbench.session
    state, seen = session.state.conversation, context(session.messages)
    is_new = len(seen) < 2
    rules = briefing.working_rules(task.workbench, is_chat=task.is_chat)
    parts = [prompt("resumed")] if resumed and not is_new else []
    parts += [prompt("removed")] if state.removed else []
    parts += [prompt("undone")] if state.undone else []
    parts += [state.news, *task.workbench.take_news()]
    state.removed, state.undone, state.news = False, False, ""
    parts += [prompt("answer", request=request) if direct else f"<task>\n{request}\n</task>"] if request else []
    if is_new or resumed:
        task.repo_context.restore(message.content for message in seen if message.role == "user")
    if direct and is_new:
        state.unbriefed = True
    elif not direct and (state.unbriefed or is_new):
        state.unbriefed = False
        parts.append(task.repo_context.briefing(request or ""))
    elif not direct:
        parts.append(task.repo_context.changed_instructions())
    if is_new or state.rules != rules:
        state.rules = rules
        parts.append(rules)
    system = Message(role="system", content=briefing.system_message(task.workbench.settings))
    before = _report_cut_off_action(seen) if session.messages else [system]
    text = "\n\n".join(filter(None, parts))
    session.append(*before, *([Message(role="user", content=text, extra=Extra(request=request or ""))] if text else []))


def _report_cut_off_action(messages: list[Message]) -> list[Message]:
    """An action with no result was cut off. It may have done its work, so it is reported and never run again."""
    last = next(message for message in reversed(messages) if message.role != "exit")
    command = transcript.parsed(last).command if last.role == "assistant" else ""
    return [transcript.observation(command, Result("", -1, prompt("cut-off")))] if command else []
