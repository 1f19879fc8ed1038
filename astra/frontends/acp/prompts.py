"""Turns the blocks of an editor's prompt into a line for the chat, and its images."""

import base64
import html
import posixpath
import shlex
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import schema

from astra.base.mounts import WORKSPACE
from astra.errors import UsageError
from astra.frontends.acp.paths import Paths
from astra.frontends.chat.commands import table
from astra.frontends.chat.inbox import is_command
from astra.messages import Request
from astra.runtime.attachments import pasted

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_CONTEXT = "\n\n<context ref="


def read_prompt(blocks: Sequence[Block], paths: Paths) -> Request:
    """No file is opened here. A link becomes a path, which the model can read only as far as the sandbox can."""
    line, context, images = "", "", []
    for block in blocks:
        match block.resource if isinstance(block, schema.EmbeddedResourceContentBlock) else block:
            case schema.TextContentBlock(text=text):
                line = _joined(line, paths.text_for_sandbox(text))
            case schema.ResourceContentBlock(uri=uri):
                line = _joined(line, _reference(uri, paths))
            case schema.TextResourceContents(uri=uri, text=text):
                line = _joined(line, reference := _reference(uri, paths))
                quoted = text.replace("</context>", r"<\/context>")
                context += f'{_CONTEXT}"{html.escape(reference)}">\n{quoted}\n</context>'
            case schema.ImageContentBlock(uri=uri, data=data):
                images.append(_image(uri, data))
            case schema.BlobResourceContents(uri=uri, blob=data, mime_type=str(kind)) if kind.startswith("image/"):
                images.append(_image(uri, data))
            case schema.BlobResourceContents(uri=uri):
                line = _joined(line, _reference(uri, paths))
            case _:
                raise UsageError("astra cannot listen to audio. Write the request as text.")
    if not (line := line.strip() or ("Look at this." if images else "")):
        raise UsageError("The message is empty.")
    if line.split()[0] == WORKSPACE:  # That would be taken for a command.
        line = line.replace(WORKSPACE, f"{WORKSPACE}/", 1)
    return Request(line + (context if _is_for_model(line) else ""), pasted(images))


def without_context(request: str) -> str:
    return request.partition(_CONTEXT)[0]


def _is_for_model(line: str) -> bool:
    """A file's text must not become a part of a shell command, as it would after `!` or /verify."""
    if command := table.find(line):
        return command.name == "/attempts"
    return not (line.startswith("!") and is_command(line))


def _joined(line: str, more: str) -> str:
    return f"{line} {more}" if line[-1:].strip() and more[:1].strip() else line + more


def _reference(uri: str, paths: Paths) -> str:
    """Name a resource in one word of the shell, since a file's name is the repository's choice."""
    if not uri.startswith(("file:///", "file://localhost/")):
        return shlex.quote(paths.for_sandbox(uri) or uri)
    parts = urlsplit(uri)
    path, lines = unquote(parts.path), f"#{parts.fragment}" if parts.fragment else ""
    return shlex.quote((paths.for_sandbox(path) or path) + lines)


def _image(uri: str | None, data: str) -> tuple[str, bytes]:
    name = unquote(posixpath.basename(uri or ""))[:100] or "image"
    try:
        return name, base64.b64decode(data)
    except ValueError:
        raise UsageError(f"{name} did not arrive whole. Attach it again.") from None
