"""Turning what a tool returns into text and images."""

import base64
import json
from typing import Any

from astra.messages import Image
from astra.sandbox.exec import images


def read_result(tool: str, result: dict[str, Any]) -> tuple[str, tuple[Image, ...]]:
    """`result` is that of `tools/call`, as the protocol spells it. Nothing that it links to is fetched."""
    lines: list[str] = []
    shown: list[Image] = []
    for block in result["content"]:
        part = block.get("resource", block)
        media_type = part.get("mimeType") or "unknown"
        if "text" in part:
            lines.append(str(part["text"]))
        elif block["type"] == "image" or ("blob" in part and media_type.startswith("image/")):
            lines.append(_take_image(f"image {len(shown) + 1} of {tool}", part.get("data", part.get("blob")), shown))
        elif block["type"] == "resource_link":
            lines.append(f"[A link to {part['uri']}: {part.get('description') or part['name']}]")
        else:
            lines.append(f"[Data of type {media_type} is left out, as it cannot be shown.]")
    # A server that gives structured content usually repeats it as text.
    if result.get("structuredContent") is not None and not any(block["type"] == "text" for block in result["content"]):
        lines.append(json.dumps(result["structuredContent"], ensure_ascii=False))
    return "\n".join(lines), tuple(shown)


def _take_image(name: str, encoded: str, shown: list[Image]) -> str:
    if len(shown) >= images.MAX_IN_AN_ACTION:
        return f"[An image is not shown, because an action can show only {images.MAX_IN_AN_ACTION}.]"
    try:
        image, width, height = images.load(name, base64.b64decode(encoded))
    except images.ImageError as error:
        return f"[Not shown: {error}]"
    except ValueError:
        return f"[Not shown: {name} is not valid base64.]"
    shown.append(image)
    return f"Showing {name} ({image.media_type}, {width}x{height})."
