"""Keeping the images of one request within what every provider accepts."""

from collections.abc import Sequence

from astra.messages import Message

MAX_IMAGES = 20
"""Providers refuse large images in a request that has more."""
MAX_BYTES = 16_000_000
"""This counts base64. The strictest providers take 20 MB in a request, with its text."""


def within_budget(messages: Sequence[Message]) -> list[Message]:
    """Put a note in place of the oldest images. Those that the user attached go last, and the newest always stays.

    Half of the budget is freed at a time, so that the requests in between share a prefix that can be cached.
    """
    sizes: dict[tuple[int, int], int] = {}
    for at, message in enumerate(messages):
        for number, image in enumerate(message.extra.images or ()):
            older = list(sizes)
            sizes[at, number] = len(image.data)
            if _share(sizes) > 1:
                for place in sorted(older, key=lambda place: _is_from_user(messages[place[0]])):
                    if _share(sizes) > (1 if _is_from_user(messages[place[0]]) else 0.5):
                        del sizes[place]
    return [_keeping(message, at, sizes) if message.extra.images else message for at, message in enumerate(messages)]


def _share(sizes: dict[tuple[int, int], int]) -> float:
    return max(len(sizes) / MAX_IMAGES, sum(sizes.values()) / MAX_BYTES)


def _is_from_user(message: Message) -> bool:
    return message.extra.command is None


def _keeping(message: Message, at: int, kept: dict[tuple[int, int], int]) -> Message:
    images, parts = [], [message.content]
    for number, image in enumerate(message.extra.images or ()):
        if (at, number) in kept:
            images.append(image)
        else:
            parts.append(f"[The image {image.name} is left out, to make room for later ones.]")
    extra = message.extra.model_copy(update={"images": images or None})
    return message.model_copy(update={"content": "\n\n".join(parts), "extra": extra})
