"""The images that the user attaches to a request."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from astra.base.text import size
from astra.base.untrusted.paths import open_file, open_folder
from astra.errors import UsageError
from astra.events import Emit, Notice
from astra.messages import Image
from astra.sandbox.exec import images

MAX_IMAGES = 6
_MAX_BYTES = 9_000_000
"""This leaves room in a request for one image of the largest size that the model asks to see."""
_SUFFIX = r"\.(?:png|jpe?g|gif|webp)"
_MENTION = re.compile(
    rf"""(?<![^\s(])(?!\()@?(?:(["'`])(?P<quoted>[^\n]{{1,1000}}?{_SUFFIX})\1"""
    rf"""|(?P<bare>(?:\\.|[^\s\\]){{1,1000}}?{_SUFFIX})(?=[.,;:!?)]*(?:\s|$)))""",
    re.IGNORECASE,
)
"""A terminal quotes or escapes the spaces in the path of a file that is dropped on it."""
_MAX_SEARCHED = 20_000


def attach(paths: Sequence[Path], workspace: Path) -> list[Image]:
    """Read the images at these paths. Raises UsageError for one that cannot be sent."""
    _check_count(len(paths))
    return _if_they_fit([_load(path, workspace) for path in paths])


def pasted(files: Sequence[tuple[str, bytes]]) -> list[Image]:
    """Check images that came as a name and a content. Raises UsageError for one that cannot be sent."""
    _check_count(len(files))
    try:
        return _if_they_fit([images.load(name, data)[0] for name, data in files])
    except images.ImageError as error:
        raise UsageError(str(error)) from error


def mentioned(line: str, workspace: Path, emit: Emit) -> list[Image]:
    """Read the images whose paths the user has written in a chat. One that cannot be sent gets a warning."""
    written = (found["quoted"] or re.sub(r"\\(.)", r"\1", found["bare"]) for found in _MENTION.finditer(_ends(line)))
    attached: list[Image] = []
    for path in filter(os.path.lexists, dict.fromkeys(workspace / os.path.expanduser(name) for name in written)):
        if len(attached) == MAX_IMAGES:
            emit(Notice(f"Only the first {MAX_IMAGES} images were attached.", "warning"))
            break
        try:
            attached = _if_they_fit([*attached, _load(path, workspace)])
            emit(Notice(f"Attached {path}."))
        except UsageError as error:
            emit(Notice(f"Not attached: {error}", "warning"))
    return attached


def _check_count(count: int) -> None:
    if count > MAX_IMAGES:
        raise UsageError(f"A request takes at most {MAX_IMAGES} images. Put the others in the workspace.")


def _if_they_fit(attached: list[Image]) -> list[Image]:
    if sum(len(image.data) for image in attached) * 3 / 4 > _MAX_BYTES:
        names = ", ".join(image.name for image in attached)
        raise UsageError(f"Together, {names} are larger than {size(_MAX_BYTES)}. Attach fewer, or smaller copies.")
    return attached


def _ends(line: str) -> str:
    """Leave out the middle of a long paste."""
    return line if len(line) <= _MAX_SEARCHED else f"{line[: _MAX_SEARCHED // 2]}\n{line[-_MAX_SEARCHED // 2 :]}"


def _load(path: Path, workspace: Path) -> Image:
    try:
        root, relative = _split(path, workspace)
        with open_folder(root, "/".join(relative.parts[:-1])) as folder, open_file(folder, relative.name) as file:
            return images.load(path.name, file.read(images.MAX_BYTES + 1))[0]
    except OSError as error:
        remedy = "Give the path of an image file, with no link in the workspace on the way."
        raise UsageError(f"Cannot attach {path}: {error.strerror}. {remedy}") from error
    except images.ImageError as error:
        raise UsageError(str(error)) from error


def _split(path: Path, workspace: Path) -> tuple[Path, Path]:
    """Split a path into a folder that is trusted and the rest, in which no link is followed.

    A link in the workspace could lead to any picture on the host.
    """
    path = Path(os.path.abspath(os.path.expanduser(path)))
    for parent in reversed(path.parents):
        with suppress(OSError):
            if parent.samefile(workspace):
                return parent, path.relative_to(parent)
    real = Path(os.path.realpath(path))
    return real.parent, Path(real.name)
