"""What is said to the model before the loop starts: on a new session, a resumed one, or a further request."""

from astra.agent import transcript
from astra.agent.context import context
from astra.agent.prompts import prompt
from astra.agent.requests import news_of_undos
from astra.agent.task import Task
from astra.errors import Status
from astra.messages import Message, Request, Result
from astra.project.skill_places import has_places, places_above

_LIMITS = (Status.LIMITS_EXCEEDED, Status.COST_EXCEEDED, Status.TIME_EXCEEDED)


def open_turn(task: Task, request: Request, system: Message, *, resumed: bool, direct: bool = False) -> None:
    """Add the request to the conversation, with whatever else the model has yet to hear. Its text may be empty.

    A `direct` request needs only an answer, so the description of the repository waits for the first real task.
    """
    session = task.workbench.session
    state, seen = session.state.conversation, context(session.messages)
    is_new = len(seen) < 2
    rules = task.rules
    invoked = ""
    if has_places(task.workbench.source) or (session.folder and places_above(session.folder)):
        from astra.agent.skills import Skills

        skills = Skills(task.workbench)
        rules, invoked = f"{rules}\n\n{skills.listing()}".strip(), skills.invocation(request.text)
        if is_new or resumed or state.rules != rules:
            skills.warn()
    parts = [prompt("resumed")] if resumed and not is_new else []
    parts += [prompt("limits-renewed")] if seen and seen[-1].extra.exit_status in _LIMITS else []
    parts += [prompt("removed")] if state.removed else []
    parts += [prompt("undone", requests="every request")] if state.undone else []
    parts += [transcript.user_ran(ran.command, Result(ran.output, ran.returncode, ran.exception)) for ran in state.ran]
    extra = request.as_extra().model_copy(update={"ran": state.ran or None})
    parts += [news_of_undos(task.workbench.timeline), state.news, *task.workbench.take_news()]
    state.removed, state.undone, state.news, state.ran = False, False, "", []
    parts += [prompt("answer" if direct else "task", request=request.text), invoked] if request.text else []
    if is_new or resumed:
        task.repo_context.restore(message.content for message in seen if message.role == "user")
    if direct and is_new:
        state.unbriefed = True
    elif not direct and (state.unbriefed or is_new):
        state.unbriefed = False
        parts.append(task.repo_context.briefing(request.text))
    elif not direct:
        parts.append(task.repo_context.changed_instructions())
    if is_new or state.rules != rules:
        state.rules = rules
        parts.append(rules)
    before = transcript.answers_after_crash(seen) if session.messages else [system]
    text = "\n\n".join(filter(None, parts))
    session.append(*before, *([Message(role="user", content=text, extra=extra)] if text else []))
