"""Leaves out of a request what the service would refuse: stale reasoning, and images that the model cannot take."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from astra.events import Emit, Notice
from astra.models.base import ToolSpec
from astra.models.failures import ErrorResponse
from astra.models.formats.history import WireMessage
from astra.models.lenient_json import encode

_IMAGE_REFUSED = r"image|\bvision|multi-?modal"
_TOO_MANY_IMAGES = r"too (many|much) (images|media)|number of images|(at most|up to) \d+ image|total image size"
_REASONING_REFUSED = (
    r"signature|encrypted.content(?! is not supported)|required \W?(following|reasoning)\W? item|\brs_\w"
    r"|thinking\W? (or|block)|thinking_blocks|reasoning_(content|details)|extra_content"
    r"|\b(messages|input)\b.*(reasoning|thinking)\b|(unknown|unsupported) parameter\W+input\["
)
_REASONING_WANTED = r"reasoning_content.*(missing|passed back)|missing.*reasoning_content"


class ReasoningFilter:
    """Chooses the stored reasoning that is sent back.

    Claude signs its thinking for the exact conversation before it, with the system prompt and the tools. So each of
    its replies is stored with a hash of that prefix, and loses its thinking once a compaction or any other change
    gives another hash. Other models' reasoning stays valid wherever it stands.
    """

    def __init__(self, tools: Sequence[ToolSpec], is_bound_to_prefix: bool) -> None:
        self._tools = encode([(tool.name, tool.description, tool.schema) for tool in tools])
        self._is_bound_to_prefix = is_bound_to_prefix
        self._refused: set[bytes] = set()
        self._refusals_in_a_row = 0
        self._needs_placeholder = False

    def apply(self, history: Sequence[WireMessage]) -> tuple[list[WireMessage], dict[str, str]]:
        """Return the messages to send, and the fields to store with the reasoning of their reply."""
        prefix, sent = hashlib.sha256(self._tools), []
        for message in history:
            if message.provider_state and not self._is_valid(message, prefix.hexdigest()):
                message = replace(message, provider_state={})
            if self._needs_placeholder and message.role == "assistant" and not message.provider_state:
                message = replace(message, provider_state={"reasoning_content": " "})
            if self._is_bound_to_prefix:
                calls = (part for call in message.calls for part in (call.id, call.name, call.arguments))
                images = (image.data for image in message.images)
                parts = (message.role, message.text, *calls, *images, str(bool(message.provider_state)))
                prefix.update("\0".join(parts).encode(errors="replace"))
            sent.append(message)
        return sent, {"prefix": prefix.hexdigest()} if self._is_bound_to_prefix else {}

    def accepted(self, sent: Sequence[WireMessage]) -> None:
        if any(message.provider_state for message in sent):
            self._refusals_in_a_row = 0

    def adapt(self, rejection: ErrorResponse, sent: Sequence[WireMessage]) -> bool:
        """Withhold the reasoning that was refused, as another account's is, and return whether to retry."""
        if rejection.mentions(_REASONING_WANTED) and not self._needs_placeholder:
            self._needs_placeholder = True  # Some services want reasoning even with another model's replies.
            return True
        return rejection.mentions(_REASONING_REFUSED) and self.withhold(sent)

    def withhold(self, sent: Sequence[WireMessage]) -> bool:
        """Stop sending these messages' reasoning, and return whether they had any."""
        states = {encode(message.provider_state) for message in sent if message.provider_state} - self._refused
        self._refused |= states
        self._refusals_in_a_row += bool(states)
        return bool(states)

    def _is_valid(self, message: WireMessage, prefix: str) -> bool:
        if self._refusals_in_a_row > 1:  # A service that refuses even its latest reasoning takes none at all.
            return False
        if self._is_bound_to_prefix and message.provider_state.get("prefix") != prefix:
            return False
        return not self._refused or encode(message.provider_state) not in self._refused


class ImageFilter:
    """Replaces the images that the service has refused with a note, so that the run goes on."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._refused: set[tuple[str, str]] = set()
        """Each image's data with the call that showed it, so that a later call can show it again."""

    def apply(self, message: WireMessage) -> WireMessage:
        if not (refused := [image for image in message.images if (message.call_id, image.data) in self._refused]):
            return message
        notes = [f"[You cannot see the image {image.name}: your service refused it.]" for image in refused]
        kept = [image for image in message.images if image not in refused]
        return replace(message, text="\n\n".join([message.text, *notes]), images=kept)

    def adapt(self, rejection: ErrorResponse, sent: Sequence[WireMessage], emit: Emit) -> bool:
        """Withhold images if the error may be about them, and return whether to retry.

        When there are too many, or the older ones take most of the bytes, those make room for the latest.
        """
        older, latest = _split_at_last_reply(sent)
        is_too_large = rejection.status == 413
        if rejection.mentions(_TOO_MANY_IMAGES) or (is_too_large and _image_bytes(older) > _image_bytes(latest)):
            return self._refuse(older, emit) or self._refuse(latest, emit)
        return (is_too_large or rejection.mentions(_IMAGE_REFUSED)) and self.withhold(sent, emit)

    def withhold(self, sent: Sequence[WireMessage], emit: Emit) -> bool:
        """Stop sending the latest images, or the older ones if there are none, and return whether there were any."""
        older, latest = _split_at_last_reply(sent)
        return self._refuse(latest, emit) or self._refuse(older, emit)

    def _refuse(self, messages: Sequence[WireMessage], emit: Emit) -> bool:
        names = {(message.call_id, image.data): image.name for message in messages for image in message.images}
        if names:
            self._refused.update(names)
            shown = ", ".join(dict.fromkeys(names.values()))
            emit(Notice(f"{self._model} refused a request with {shown}, so it goes on without seeing that.", "warning"))
        return bool(names)


def _split_at_last_reply(history: Sequence[WireMessage]) -> tuple[Sequence[WireMessage], Sequence[WireMessage]]:
    """Return the messages that the model has already answered, and the rest."""
    at = max((at for at, message in enumerate(history) if message.role == "assistant"), default=0)
    return history[:at], history[at:]


def _image_bytes(messages: Sequence[WireMessage]) -> int:
    return sum(len(image.data) for message in messages for image in message.images)
