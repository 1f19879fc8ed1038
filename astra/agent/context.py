"""Emptying the model's context. A mark is added to the messages, so nothing is lost and a rewind takes it back."""

from astra.messages import Extra, Message

CLEARED = "Cleared"


def clear_mark() -> Message:
    return Message(role="exit", content="", extra=Extra(exit_status=CLEARED))


def context(messages: list[Message]) -> list[Message]:
    """Return the system message and all the messages that came after the context was last cleared."""
    for at in range(len(messages) - 1, 0, -1):
        if messages[at].role == "exit" and messages[at].extra.exit_status == CLEARED:
            return [messages[0], *messages[at + 1 :]]
    return messages
