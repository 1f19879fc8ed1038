"""What the model and the user are told of a reply that cannot be used."""

from typing import Literal

from astra.agent.parse.actions import Fault
from astra.agent.prompts import prompt
from astra.errors import Status, Stop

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
