"""The messages that astra writes for the model, and reading them back."""

import re
from collections.abc import Iterator, Sequence

from astra.agent.parse.actions import Parsed, parse
from astra.messages import Extra, Message, Reply, Result, Usage

_OUTPUT = re.compile(r"<output>\n(.*)</output>", re.DOTALL)


def from_reply(reply: Reply) -> Message:
    calls = list(reply.tool_calls) or None
    extra = Extra(usage=reply.usage, model=reply.model, tool_calls=calls, provider_state=reply.provider_state)
    return Message(
        role="assistant", content=reply.text, extra=extra.model_copy(update={"cut_off": reply.cut_off or None})
    )


def from_command(command: str) -> Message:
    """Word a command that the user gave as a model's reply, so that it is stored like any other step."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    return Message(role="assistant", content=f"{fence}bash\n{command}\n{fence}")


def parsed(message: Message) -> Parsed:
    extra = message.extra
    return parse(Reply(message.content, "", Usage(), bool(extra.cut_off), tuple(extra.tool_calls or ())))


def observation(command: str, result: Result, *additions: str) -> Message:
    exception = f"<exception>{result.exception}</exception>\n" if result.exception else ""
    text = f"{exception}<returncode>{result.returncode}</returncode>\n<output>\n{result.output}</output>"
    extra = Extra(command=command, returncode=result.returncode, exception=result.exception or None)
    return Message(role="user", content="\n\n".join(filter(None, (text, *additions))), extra=extra)


def result_of(message: Message) -> Result:
    """Read an action's result back from the message that reported it to the model."""
    found = _OUTPUT.search(message.content)
    return Result(found[1] if found else message.content, message.extra.returncode or 0, message.extra.exception or "")


def steps(messages: Sequence[Message]) -> Iterator[tuple[Message, Message | None]]:
    """Yield each of the model's replies, with the message that answered it if there is one."""
    for reply, following in zip(messages, [*messages[1:], None], strict=False):
        if reply.role == "assistant":
            yield (
                reply,
                following if following and following.role == "user" and following.extra.request is None else None,
            )


def length_after(messages: Sequence[Message], step: int) -> int:
    """Count the messages that there were just after a step. Step 0 is the first request."""
    replies = [at for at, message in enumerate(messages) if message.role == "assistant"]
    if step == 0:
        return replies[0] if replies and messages[replies[0] - 1].role != "exit" else min(len(messages), 2)
    at = replies[step - 1]
    return at + 1 + sum(1 for _, answer in steps(messages[at : at + 2]) if answer)
