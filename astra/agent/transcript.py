"""The messages that astra writes for the model, and reading them back."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from astra.agent.parse.actions import Parsed, parse
from astra.agent.prompts import prompt
from astra.agent.tools.base import Action
from astra.messages import Extra, Message, Reply, Result, Usage

_OUTPUT = re.compile(r"<output>\n(.*)</output>", re.DOTALL)


def from_reply(reply: Reply, protocol: Literal["text", "tools"], *, has_examples: bool = False) -> Message:
    extra = Extra(
        usage=reply.usage,
        model=reply.model,
        protocol=protocol,
        tool_calls=list(reply.tool_calls) or None,
        provider_state=reply.provider_state,
        cut_off=reply.cut_off or None,
        failure=reply.failure,
        has_examples=has_examples or None,
    )
    return Message(role="assistant", content=reply.text, extra=extra)


def from_command(command: str) -> Message:
    """Word a command that the user gave as a model's reply, so that it is stored like any other step."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    return Message(role="assistant", content=f"{fence}bash\n{command}\n{fence}")


def parsed(message: Message) -> Parsed:
    extra = message.extra
    calls = tuple(extra.tool_calls or ())
    reply = Reply(message.content, "", Usage(), bool(extra.cut_off), calls, failure=extra.failure)
    return parse(reply, extra.protocol or "text", has_examples=bool(extra.has_examples))


def observation(action: Action, result: Result, *additions: str) -> Message:
    exception = f"<exception>{result.exception}</exception>\n" if result.exception else ""
    text = f"{exception}<returncode>{result.returncode}</returncode>\n<output>\n{result.output}</output>"
    extra = _about(action)
    extra.returncode, extra.exception = result.returncode, result.exception or None
    extra.images = list(result.images) or None
    return Message(role="user", content="\n\n".join(filter(None, (text, *additions))), extra=extra)


def user_ran(command: str, result: Result) -> str:
    return prompt("user-ran", command=command, observation=observation(Action(command), result).content)


def declined(action: Action, reason: str) -> Message:
    extra = _about(action).model_copy(update={"declined": True})
    return Message(role="user", content=prompt("declined", reason=reason), extra=extra)


def not_run(actions: Sequence[Action], why: str) -> list[Message]:
    """Answer actions that were never begun, as a service refuses a conversation in which a call has no result."""
    return [Message(role="user", content=why, extra=Extra(call_id=action.id)) for action in actions]


def result_of(message: Message) -> Result:
    """Read an action's result back from the message that reported it to the model."""
    found = _OUTPUT.search(message.content)
    return Result(found[1] if found else message.content, message.extra.returncode or 0, message.extra.exception or "")


def steps(messages: Sequence[Message]) -> Iterator[tuple[Message, list[Message]]]:
    """Yield each of the model's replies, with the messages that answered it."""
    for at, reply in enumerate(messages):
        if reply.role == "assistant":
            yield reply, [messages[answer] for answer in _answers(messages, at)]


def answers_after_crash(messages: Sequence[Message]) -> list[Message]:
    """Answer the last reply's actions that have no result, because astra was stopped.

    The first of them may have done its work, so it is reported as cut off and never run again.
    """
    last = max((at for at, message in enumerate(messages) if message.role == "assistant"), default=None)
    if last is None:
        return []
    answers = [message for message in messages[last + 1 :] if message.role != "exit"]
    # Any other message, such as the answer to a fenced block or one of version 0.1, stands for the whole reply.
    if not all(answer.extra.call_id for answer in answers):
        return []
    step = parsed(messages[last])
    left = step.actions[len(answers) :]
    begun = [action for action in left[:1] if not (action.error or step.fault)]
    return [
        *(observation(action, Result("", -1, prompt("cut-off"))) for action in begun),
        *not_run(left[len(begun) :], prompt("not-run", cause="astra was stopped first")),
    ]


def length_after(messages: Sequence[Message], step: int) -> int:
    """Count the messages that there were just after a step. Step 0 is the first request."""
    replies = [at for at, message in enumerate(messages) if message.role == "assistant"]
    if step == 0:
        return replies[0] if replies and messages[replies[0] - 1].role != "exit" else min(len(messages), 2)
    return max([replies[step - 1], *_answers(messages, replies[step - 1])]) + 1


def _about(action: Action) -> Extra:
    tool = action.tool if action.id else None
    return Extra(call_id=action.id, tool=tool, command=action.command, timeout=action.timeout)


def _answers(messages: Sequence[Message], reply: int) -> Iterator[int]:
    """Yield the positions of the answers to the reply at this position. Some follow an exit, if a resume wrote them."""
    for at in range(reply + 1, len(messages)):
        role, extra = messages[at].role, messages[at].extra
        is_correction = at == reply + 1 and role == "user" and extra.request is None
        if extra.call_id or extra.command is not None or is_correction:
            yield at
        elif role != "exit":
            return
