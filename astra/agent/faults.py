"""Replies that cannot be used, and what the model and the user are told of them."""

from collections.abc import Sequence
from typing import Literal

from astra.agent.parse.actions import Fault, Parsed, ends_in_shell_block
from astra.agent.parse.pauses import is_pause
from astra.agent.prompts import prompt
from astra.errors import Status, Stop
from astra.messages import Message

MAX_IN_A_ROW = 3

_ANOTHER_MODEL = "Resume to try again, or choose another model with -m."
_REMEDIES = {
    ("text", "call_as_text"): "The model writes tool calls. Resume with --protocol tools.",
    ("tools", "call_as_text"): "The model writes its tool calls as text, which its server does not parse. "
    "Turn on the server's tool parser, or resume with --protocol text.",
    ("tools", "malformed_call"): "The model's tool calls were malformed. "
    "Resume with --protocol text, or choose another model with -m.",
    ("any", "cut_off"): "The last was cut off at the token limit. Resume with a larger --max-tokens.",
    ("any", "empty"): f"The last was empty. {_ANOTHER_MODEL}",
}


def of(step: Parsed, conversation: Sequence[Message]) -> Fault | None:
    """Return a reply's fault in an unattended run, where a reply with no action must be meant as the report."""
    if step.fault or step.actions:
        return step.fault
    # A model that has never called a tool, and ends its reply with a shell block, means that block to run.
    if ends_in_shell_block(step.prose) and not any(message.extra.tool_calls for message in conversation):
        return "call_as_text"
    # Words only hint at a pause, so the model is asked once. A second reply with no call is its report.
    was_asked = len(conversation) > 1 and conversation[-2].content.startswith(prompt("fault-pause"))
    return "pause" if is_pause(step.prose) and not was_asked else None


def correction(fault: Fault, protocol: Literal["text", "tools"]) -> str:
    return prompt(f"fault-{fault}", how=prompt(f"how-{protocol}"))


def ending(fault: Fault, protocol: Literal["text", "tools"], in_a_row: int) -> Stop | None:
    """Return why the run ends, if it does. A model that has refused is not pressed."""
    if fault == "refusal":
        reason = "The model or its service refused to go on. Reword the request, or choose another model with -m."
        return Stop(Status.MODEL_ERROR, reason)
    if in_a_row < MAX_IN_A_ROW:
        return None
    remedy = _REMEDIES.get((protocol, fault)) or _REMEDIES.get(("any", fault), _ANOTHER_MODEL)
    return Stop(Status.REPEATED_FORMAT_ERROR, f"{in_a_row} replies in a row had no usable action. {remedy}")
