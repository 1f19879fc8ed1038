"""The conversation, in the shape that `astra-1` files store it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Role = Literal["system", "user", "assistant", "exit"]


class Record(BaseModel):
    """The base of all stored data. Keys that other writers of the format have added are kept."""

    model_config = ConfigDict(extra="allow", defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Usage(Record):
    """What one model call took. Cached tokens are part of `prompt_tokens`, reasoning of `completion_tokens`."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    cost_source: Literal["reported", "estimated"] | None = None


class ToolCall(Record):
    """A native tool call. `arguments` is JSON text as the model wrote it, so it may be malformed."""

    id: str
    name: str
    arguments: str


class Image(Record):
    """A picture that the user attached or the model asked to see. `data` is its bytes in base64."""

    name: str
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str


Part = str | Image


class CheckRun(Record):
    """One run of the project's check."""

    command: str
    returncode: int
    output: str


class UserCommand(Record):
    """A command that the user ran in a chat's sandbox."""

    command: str
    returncode: int
    output: str
    exception: str = ""


class Extra(Record):
    """What astra stores with a message besides its text. Each kind of message uses only some of the fields."""

    # On a reply.
    usage: Usage | None = None
    model: str | None = None
    tool_calls: list[ToolCall] | None = None
    provider_state: dict[str, Any] | None = None
    cut_off: bool | None = None
    failure: Literal["refusal", "malformed_call"] | None = None
    protocol: Literal["text", "tools"] | None = None
    has_examples: bool | None = None
    # On a request or an observation.
    images: list[Image] | None = None
    # On an observation.
    call_id: str | None = None
    tool: str | None = None
    command: str | None = None
    timeout: float | None = None
    returncode: int | None = None
    declined: bool | None = None
    exception: str | None = None
    # On the last message before the project's check.
    checks: list[CheckRun] | None = None
    # On what the user asked for.
    request: str | None = None
    ran: list[UserCommand] | None = None
    # On a summary, which stands for all but the opening messages and those from this position on.
    keeps_from: int | None = None
    # On the exit.
    exit_status: str | None = None
    submission: str | None = None


class Message(Record):
    """One entry of a conversation. An `exit` entry never reaches a model.

    Each of a reply's `tool_calls` is answered by one user message, which names it in `call_id`. Version 0.1 stored
    no such id, and one answer for the first call.
    """

    role: Role
    content: str
    extra: Extra = Extra()

    @property
    def parts(self) -> list[Part]:
        """The content as a model gets it. The `astra-1` format has text for content, so images are stored beside it."""
        return [self.content, *(self.extra.images or ())]


@dataclass(frozen=True)
class Request:
    """What the user asks for, with the images that they attached."""

    text: str
    images: Sequence[Image] = ()

    def as_extra(self) -> Extra:
        return Extra(request=self.text, images=list(self.images) or None)


@dataclass(frozen=True)
class Reply:
    """A model's whole answer. `text` may be empty, and leaves out reasoning that the service sent apart."""

    text: str
    model: str
    usage: Usage
    cut_off: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    provider_state: dict[str, Any] | None = None
    """What the service wants back unchanged with this reply, such as signed reasoning."""
    failure: Literal["refusal", "malformed_call"] | None = None
    """The service ended the reply because the model declined to go on, or wrote a tool call that it could not parse."""


@dataclass(frozen=True)
class Result:
    """How an action went. A `returncode` of -1 means that it never got to exit, and `exception` says why."""

    output: str
    returncode: int
    exception: str = ""
    images: tuple[Image, ...] = ()

    def noting(self, *notes: str) -> "Result":
        return replace(self, exception=" ".join(filter(None, (self.exception, *notes))))
