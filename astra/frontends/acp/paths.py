"""Translating between the editor's paths and the sandbox's."""

import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from astra.base.mounts import WORKSPACE
from astra.base.text import visible


@dataclass(frozen=True)
class Paths:
    """The workspace has two names on the host if a link leads to it. The editor knows its files only by its own."""

    editor: Path
    real: Path

    def text_for_sandbox(self, text: str) -> str:
        for folder in sorted({str(self.editor), str(self.real)}, key=len, reverse=True):
            text = _replace_folder(text, folder, WORKSPACE)
        return text

    def text_for_editor(self, text: str) -> str:
        return _replace_folder(text, WORKSPACE, str(self.editor))

    def for_sandbox(self, path: str) -> str | None:
        """Return the sandbox's name for a path of the editor's, or None if it lies outside the workspace."""
        given = Path(os.path.normpath(path))
        root = next((root for root in (self.editor, self.real) if given.is_relative_to(root)), None)
        return str(WORKSPACE / given.relative_to(root)) if root else None

    def for_editor(self, path: str) -> str | None:
        """Return the editor's name for a path of the sandbox's, or None if opening it could leave the workspace."""
        inside = Path(posixpath.normpath(posixpath.join(WORKSPACE, path)))
        if visible(path) != path or not inside.is_relative_to(WORKSPACE):
            return None
        relative = inside.relative_to(WORKSPACE)
        is_linked = os.path.realpath(self.real / relative) != str(self.real / relative)
        return None if is_linked else str(self.editor / relative)


def _replace_folder(text: str, old: str, new: str) -> str:
    """Replace a folder where it starts a path, and not where it is a part of another's name."""
    pattern = rf"(?:(?<=file://)|(?<![\w./~-])){re.escape(old)}(?![\w-]|\.\w)"
    return re.sub(pattern, lambda _: new, text, flags=re.ASCII)
