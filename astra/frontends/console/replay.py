"""Prints a stored session the way it was shown live."""

from collections.abc import Iterable, Iterator

from astra import events
from astra.agent import transcript
from astra.errors import Status
from astra.frontends.console.progress import Progress
from astra.messages import Message, Usage, UserCommand
from astra.storage.sessions.session import Session


def print_session(session: Session) -> None:
    progress = Progress(stderr=False)
    for event in as_events(session.messages):
        progress(event)
    progress(_as_run_finished(session))


def as_events(messages: list[Message]) -> Iterator[events.Event]:
    step = 0
    for index, message in enumerate(messages):
        yield from user_commands(message.extra.ran or ())
        if message.role == "assistant":
            step += 1
            yield events.StepStarted(step)
            yield events.Replied(transcript.parsed(message).prose, message.extra.usage or Usage())
        elif message.extra.declined:
            yield events.Notice(f"Declined: {message.extra.command}")
        elif message.extra.command is not None:
            result = transcript.result_of(message)
            yield events.ActionStarted(message.extra.command, message.extra.tool or "bash", message.extra.call_id)
            yield events.ActionOutput(result.output)
            yield events.ActionFinished(result.returncode, result.exception, message.extra.call_id)
        elif message.role == "user" and (message.extra.request or index == 1):
            yield events.Requested(message.extra.request or message.content)
            yield from (events.Notice(f"Attached {image.name}.") for image in message.extra.images or ())
        elif message.role == "user" and message.extra.request is None and message.extra.keeps_from is None:
            yield events.Notice(f"Told the model: {message.content}")


def user_commands(commands: Iterable[UserCommand]) -> Iterator[events.Event]:
    for ran in commands:
        yield events.ActionStarted(ran.command, events.BY_USER)
        yield events.ActionOutput(ran.output)
        yield events.ActionFinished(ran.returncode, ran.exception)


def _as_run_finished(session: Session) -> events.RunFinished:
    status = session.info.exit_status
    code = Status(status).exit_code if status in list(Status) else 1
    last = session.messages[-1] if session.messages else None
    return events.RunFinished(
        session.id, code, last.content if code and last and last.role == "exit" else "", session.info
    )
